-- Gives a failed or cancelled job a new round of attempts, and resumes the jobs that failed because of it.
-- ARGV: job id, detail for the history, a new chain or "", a queue to leave and the queue to take instead.
-- Returns {"ok", record}, or the name of a refusal and its subject.
-- uses: job send ending

local id, detail, chain, old_queue, new_queue = unpack(ARGV)
local first = load(id)
if not first then
  return { 'missing', id }
elseif first.state ~= 'failed' and first.state ~= 'cancelled' then
  return { 'state', first.state }
end
local _, failed = dependencies(first)
if failed then
  return { 'dependency', failed }
end

local function revive(job, why, new_chain)
  note(job, 'retried', why, {
    chain = new_chain, route = new_chain, round = job.attempts, deadline = stamp(now + job.lifetime),
    queue = job.queue == old_queue and new_queue or job.queue, retries = false, backend = false, not_before = false,
  })
  redis.call('HDEL', key('job:' .. job.id), 'error', 'ended', 'said')
  redis.call('ZREM', key('ended'), job.id)
  if job.webhook_url then -- news of the old ending is no longer true; the next ending is delivered instead
    redis.call('HDEL', key('job:' .. job.id), 'webhook', 'webhook_event')
    redis.call('ZREM', key('index:webhook:failed'), job.id)
    schedule_webhook(job, nil)
  end
  if job.flight then
    redis.call('SET', key('flight:' .. job.flight), job.id, 'NX')
  end
  start(job)
end

local function was_stopped_only_by_dependency(job)
  return job and job.state == 'failed'
    and cjson.decode(redis.call('HGET', key('job:' .. job.id), 'error')).category == 'dependency_failed'
    and not select(2, dependencies(job))
end

revive(first, detail, chain ~= '' and chain or first.chain)
local revived = { id }
for _, before in ipairs(revived) do
  for _, dependent in ipairs(redis.call('SMEMBERS', key('dependents:' .. before))) do
    local job = load(dependent)
    if was_stopped_only_by_dependency(job) then
      revive(job, 'job ' .. before .. ' was retried', job.chain)
      revived[#revived + 1] = dependent
    end
  end
end
return { 'ok', dump(id) }
