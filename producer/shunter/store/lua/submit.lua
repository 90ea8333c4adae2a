-- Stores jobs, all or none. ARGV: "store" or "check", then for each job its control fields, spec and prompt.
-- Returns {"ok", record, ...}, or the name of a refusal with the place of the job that it concerns.
-- uses: job send ending

local jobs, planned, keyed = {}, {}, {}

for i = 2, #ARGV, 3 do
  local new = cjson.decode(ARGV[i])
  new.spec, new.prompt = ARGV[i + 1], ARGV[i + 2]
  jobs[#jobs + 1] = new
  if redis.call('EXISTS', key('job:' .. new.id)) == 1 then
    new.existing = new.id -- this very call went through before its reply was lost
  elseif new.key then
    local owner = keyed[new.key]
    local id = owner and owner.id or redis.call('GET', key('key:' .. new.key))
    local fingerprint = owner and owner.fingerprint or id and redis.call('HGET', key('job:' .. id), 'fingerprint')
    if id and fingerprint ~= new.fingerprint then
      return { 'conflict', #jobs, id }
    end
    new.existing = id
    keyed[new.key] = owner or (not id and new) or nil
  elseif new.flight then
    new.existing = redis.call('GET', key('flight:' .. new.flight))
  end
  for _, id in ipairs(new.existing and {} or split(new.after)) do
    if not planned[id] and redis.call('EXISTS', key('job:' .. id)) == 0 then
      return { 'missing', #jobs, id }
    end
  end
  planned[new.id] = not new.existing
end

local reply = { 'ok' }
if ARGV[1] == 'check' then
  return reply
end

local function store(new)
  local created = math.max(math.floor(now * 1e6), (redis.call('GET', key('created')) or 0) + 1)
  local job = { id = new.id }
  created = string.format('%.0f', created)
  redis.call('SET', key('created'), created)
  note(job, 'submitted', new.by, {
    id = new.id, spec = new.spec, prompt = new.prompt, kind = new.kind, queue = new.queue, priority = new.priority,
    chain = new.chain, route = new.chain, labels = new.labels, created = created, attempts = 0, round = 0,
    not_before = new.delay and stamp(now + new.delay), lifetime = new.lifetime,
    deadline = stamp(now + (new.delay or 0) + new.lifetime), key = new.key, fingerprint = new.fingerprint,
    flight = new.flight, after = new.after, needs = new.needs, references = new.references,
    webhook_url = new.webhook_url,
  })
  redis.call('ZADD', key('ids'), 0, job.id)
  for _, name in ipairs(split(job.labels, '\n')) do
    redis.call('ZADD', key('index:' .. name), created, job.id)
  end
  if new.key then
    redis.call('SET', key('key:' .. new.key), job.id)
  end
  if new.flight then
    redis.call('SET', key('flight:' .. new.flight), job.id)
  end
  for _, id in ipairs(split((job.after or '') .. ',' .. (job.references or ''))) do
    if redis.call('EXISTS', key('job:' .. id)) == 1 then
      redis.call('SADD', key('dependents:' .. id), job.id)
    end
  end
  start(job)
end

if not stored_format then
  redis.call('SET', key('format'), FORMAT)
end
for _, new in ipairs(jobs) do
  if not new.existing then
    store(new)
  end
  reply[#reply + 1] = dump(new.existing or new.id)
end
return reply
