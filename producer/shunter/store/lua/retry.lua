-- Gives a failed or cancelled job a new round of attempts, and resumes the jobs that failed because of it.
-- Returns {"ok", record}, or the name of a refusal and its subject.
-- uses: job dependencies start webhooks

local id = ARGV[1] -- the job's id
local detail = ARGV[2] -- for its history
local new_chain = ARGV[3] -- or "" to keep its own
local old_queue = ARGV[4] -- each revived job that is in this queue...
local new_queue = ARGV[5] -- ...moves to this one

local function revive(job, why, chain)
  local fields = {
    chain = chain,
    route = chain,
    round = job.attempts,
    deadline = stamp(now + job.lifetime),
    retries = false,
    backend = false,
    not_before = false,
  }
  if job.queue == old_queue then
    fields.queue = new_queue
  end
  note(job, 'retried', why, fields)
  redis.call('HDEL', key('job:' .. job.id), 'error', 'ended', 'said')
  redis.call('ZREM', key('ended'), job.id)
  if job.webhook_url then -- news of the old ending is no longer true; the next ending is delivered instead
    redis.call('HDEL', key('job:' .. job.id), 'webhook', 'webhook_event')
    redis.call('ZREM', key('index:webhook:failed'), job.id)
    unschedule_webhook(job)
  end
  if job.flight then
    redis.call('SET', key('flight:' .. job.flight), job.id, 'NX')
  end
  start(job)
end

-- Whether the job failed because of a dependency, and none stands in its way any more.
local function can_resume(job)
  if job.state ~= 'failed' then
    return false
  end
  local failure = cjson.decode(read_field(job.id, 'error'))
  return failure.category == 'dependency_failed' and not check_dependencies(job).failed
end

local function revive_dependents()
  local revived = { id } -- grows during the loop, which thus reaches every later stage
  for _, upstream_id in ipairs(revived) do
    for _, dependent_id in ipairs(redis.call('SMEMBERS', key('dependents:' .. upstream_id))) do
      local dependent = load(dependent_id)
      if dependent and can_resume(dependent) then
        revive(dependent, 'job ' .. upstream_id .. ' was retried', dependent.chain)
        revived[#revived + 1] = dependent_id
      end
    end
  end
end

local job = load(id)
if not job then
  return { 'missing', id }
end
if job.state ~= 'failed' and job.state ~= 'cancelled' then
  return { 'state', job.state }
end
local found = check_dependencies(job)
if found.failed then
  return { 'dependency', found.failed .. ' ' .. found.how }
end

if new_chain == '' then
  new_chain = job.chain
end
revive(job, detail, new_chain)
revive_dependents()
return { 'ok', dump(id) }
