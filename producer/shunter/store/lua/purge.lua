-- Removes what has outlived the retention period. Returns whether there is more (1 or 0).
-- uses: job

local retention_seconds = ARGV[1] -- how long an ended job, or a period's figures, are kept

local BATCH = 100
local cutoff = now - retention_seconds

-- An unfinished job may yet read this one's output, and an undelivered webhook its record.
local function still_needed(id)
  for _, dependent in ipairs(redis.call('SMEMBERS', key('dependents:' .. id))) do
    if redis.call('ZSCORE', key('due'), dependent) then
      return true
    end
  end
  return redis.call('ZSCORE', key('webhooks'), id)
end

local function remove(job)
  redis.call('ZREM', key('index:state:' .. job.state), job.id)
  for _, name in ipairs(split(job.labels, '\n')) do
    redis.call('ZREM', key('index:' .. name), job.id)
  end
  for number = 1, tonumber(job.attempts) do
    redis.call('UNLINK', key('log:' .. job.id .. ':' .. number))
  end
  for _, id in ipairs(upstream_ids(job)) do
    redis.call('SREM', key('dependents:' .. id), job.id)
  end
  local idempotency_key = read_field(job.id, 'key')
  if idempotency_key then
    redis.call('DEL', key('key:' .. idempotency_key))
  end
  redis.call('ZREM', key('ids'), job.id)
  redis.call('UNLINK', key('job:' .. job.id), key('dependents:' .. job.id))
end

even_when_full()
local ids = due_in('ended', cutoff, BATCH)
for _, id in ipairs(ids) do
  local job = load(id)
  if job and still_needed(id) then
    redis.call('ZADD', key('ended'), stamp(now), id) -- it is kept for another period
  else
    redis.call('ZREM', key('ended'), id)
    if job then
      remove(job)
    end
  end
end
for _, period in ipairs(due_in('periods', cutoff, BATCH)) do
  redis.call('UNLINK', period)
  redis.call('ZREM', key('periods'), period)
end
if #ids == BATCH then
  return 1
end
return 0
