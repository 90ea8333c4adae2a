-- Removes what has outlived the retention period. ARGV: that period in seconds. Returns whether there is more.
-- uses: job

local BATCH = 100
local cutoff = now - ARGV[1]

local function still_needed(id)
  for _, dependent in ipairs(redis.call('SMEMBERS', key('dependents:' .. id))) do
    if redis.call('ZSCORE', key('due'), dependent) then
      return true
    end
  end
  return redis.call('ZSCORE', key('webhooks'), id)
end

local function remove(job)
  for _, name in ipairs(split(job.labels .. '\nstate:' .. job.state, '\n')) do
    redis.call('ZREM', key('index:' .. name), job.id)
  end
  for number = 1, tonumber(job.attempts) do
    redis.call('UNLINK', key('log:' .. job.id .. ':' .. number))
  end
  for _, id in ipairs(split((job.after or '') .. ',' .. (job.references or ''))) do
    redis.call('SREM', key('dependents:' .. id), job.id)
  end
  local idempotency_key = redis.call('HGET', key('job:' .. job.id), 'key')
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
    redis.call('ZADD', key('ended'), stamp(now), id)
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
return #ids == BATCH and 1 or 0
