-- How far the archive is behind. Returns nil if no worker has used one. Otherwise: its description, how many jobs wait
-- to be moved, for how long the first has waited, how many wait to be erased, and the latest error or "".
-- uses: job

local status = key('archive:status')
local location, after_seconds, logs, records, move_error, erase_error =
  unpack(redis.call('HMGET', status, 'location', 'after_seconds', 'logs', 'records', 'move_error', 'erase_error'))
if not location then
  return nil
end

local waiting = redis.call('ZCARD', key('archive:queue'))
local first_due = now
for _, id in ipairs(redis.call('ZRANGE', key('archive:queue'), 0, 99)) do
  first_due = math.min(first_due, tonumber(read_field(id, 'move_due') or now))
end

-- Adds the jobs that ended between two moments, and that no cursor has reached.
local function add_unseen(from, upto, age_seconds)
  from = '(' .. stamp(from)
  waiting = waiting + redis.call('ZCOUNT', key('ended'), from, stamp(upto))
  local first = redis.call('ZRANGEBYSCORE', key('ended'), from, stamp(upto), 'WITHSCORES', 'LIMIT', 0, 1)
  if first[2] then
    first_due = math.min(first_due, first[2] + age_seconds)
  end
end
add_unseen(logs or 0, now, 0)
add_unseen(records or 0, math.min(logs or 0, now - after_seconds), after_seconds)

local erasures = redis.call('ZCARD', key('archive:erasures'))
local cause = (waiting > 0 and move_error) or (erasures > 0 and erase_error) or ''
return { redis.call('HGET', key('archive:locations'), location), waiting, stamp(now - first_due), erasures, cause }
