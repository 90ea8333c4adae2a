-- Removes what has outlived the retention period. Returns whether there is more (1 or 0).
-- uses: job removal spending

local retention_seconds = ARGV[1] -- how long an ended job, or an hour's errors, are kept

local BATCH = 100
local cutoff = now - retention_seconds

even_when_full()
local ids = due_in('ended', cutoff, BATCH)
local more = #ids == BATCH
for _, id in ipairs(ids) do
  local job = load(id)
  local dependent, undecided = unfinished_dependent(id)
  if undecided then
    more = true
    break
  elseif not job then
    redis.call('ZREM', key('ended'), id)
  elseif dependent or redis.call('ZSCORE', key('webhooks'), id) then -- an undelivered webhook needs its record
    redis.call('ZADD', key('ended'), stamp(now), id) -- it is kept for another period
  else
    remove(job)
  end
end
for _, period in ipairs(due_in('periods', cutoff, BATCH)) do
  local seconds_left = spending.seconds_left(period)
  if seconds_left > 0 then
    redis.call('EXPIRE', period, seconds_left)
  else
    redis.call('UNLINK', period)
  end
  redis.call('ZREM', key('periods'), period)
end
if more then
  return 1
end
return 0
