-- Storing new jobs, for a caller or for a schedule. A script does that at most once.
-- uses: parts ownership job start batches

local planned = {} -- the ids that this call will store
local planned_by_key = {} -- those jobs, by idempotency key

-- The id and fingerprint of the job that owns an idempotency key, be it stored or earlier in this call.
local function key_owner(idempotency_key)
  local earlier = planned_by_key[idempotency_key]
  if earlier then
    return earlier.id, earlier.fingerprint
  end
  local id = redis.call('GET', key('key:' .. idempotency_key))
  if id then
    return id, read_field(id, 'fingerprint')
  end
  return nil
end

-- The id of the job that already stands for this request, if any, and whether its content differs.
local function find_existing(new)
  if job_exists(new.id) then
    return new.id, false -- this very call went through before its reply was lost
  end
  if new.key then
    local id, fingerprint = key_owner(new.key)
    return id, id and fingerprint ~= new.fingerprint
  end
  if new.flight then
    return redis.call('GET', key('flight:' .. new.flight)), false
  end
  return nil, false
end

local function missing_dependency(new)
  for _, id in ipairs(split(new.after)) do
    if not planned[id] and not job_exists(id) then
      return id
    end
  end
  return nil
end

-- Now in microseconds, or just after the latest job's: creation times are unique, so that they can be cursors.
local function next_creation_time()
  local latest = redis.call('GET', key('created')) or 0
  local created = digits(math.max(math.floor(now * 1e6), latest + 1))
  redis.call('SET', key('created'), created)
  return created
end

local function add_to_indexes(job)
  redis.call('ZADD', key('ids'), 0, job.id)
  for _, name in ipairs(split(job.labels, '\n')) do
    redis.call('ZADD', key('index:' .. name), job.created, job.id)
  end
  local tenant = tenant_in(job.labels)
  if tenant then
    redis.call('ZADD', key('index:ids_of:' .. tenant), 0, job.id)
    save(job, { labels = job.labels .. '\nids_of:' .. tenant })
  end
  if job.key then
    redis.call('SET', key('key:' .. job.key), job.id)
  end
  if job.flight then
    redis.call('SET', key('flight:' .. job.flight), job.id)
  end
  for _, id in ipairs(upstream_ids(job)) do
    if job_exists(id) then
      redis.call('SADD', key('dependents:' .. id), job.id)
    end
  end
end

local function store(new)
  local fields = {
    id = new.id,
    kind = new.kind,
    prompt = new.prompt,
    spec = new.spec,
    priority = new.priority,
    created = next_creation_time(),
    lifetime = new.lifetime,
    key = new.key,
    fingerprint = new.fingerprint,
    flight = new.flight,
    after = new.after,
    needs = new.needs,
    references = new.references,
    webhook_url = new.webhook_url,
    approval = new.approval,
    tenant = new.tenant,
    lock = new.lock,
    queue = new.queue,
    chain = new.chain,
    route = new.chain,
    labels = new.labels,
    deadline = stamp(now + (new.delay or 0) + new.lifetime),
    attempts = 0,
    round = 0,
  }
  if new.delay then
    fields.not_before = stamp(now + new.delay)
  end
  local job = { id = new.id }
  note(job, 'submitted', new.by, fields)
  if new.files then
    write_part(job.id, 'files', 'with_record', new.files)
  end
  add_to_indexes(job)
  start(job)
end

-- Stores the jobs in ARGV from `first_job` on. submit.lua describes them, the mode and the result.
-- Redis cannot undo a script's writes, so every job is checked before the first is stored.
local function submit_jobs(mode, first_job)
  require_access()
  local jobs = {}
  for i = first_job, #ARGV, 3 do
    local new = cjson.decode(ARGV[i])
    new.spec = ARGV[i + 1]
    new.prompt = ARGV[i + 2]
    jobs[#jobs + 1] = new
    require_lane_access(new.queue)

    local existing, differs = find_existing(new)
    if differs then
      return { 'conflict', #jobs, existing }
    end
    new.existing = existing
    if not existing then
      local missing = missing_dependency(new)
      if missing then
        return { 'missing', #jobs, missing }
      end
      planned[new.id] = true
      if new.key then
        planned_by_key[new.key] = new
      end
    end
  end

  local reply = { 'ok' }
  if mode == 'check' then
    for _, new in ipairs(jobs) do
      if new.existing and read_field(new.existing, 'locations') then
        reply[#reply + 1] = dump(new.existing)
      end
    end
    return reply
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
  local batch = jobs[1] and jobs[1].batch -- one call's jobs are of one batch
  if batch then
    note_batch(batch, next(planned) ~= nil, mode == 'more')
  end
  return reply
end
