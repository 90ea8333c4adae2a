-- Records a look at the findings, and owes its message to every receiver, unless another look was recorded meanwhile.
-- Returns whether it was recorded (1 or 0).

local version = ARGV[1] -- the version that the look started from
local memory = ARGV[2] -- what the next look starts from
local message = ARGV[3] -- as JSON, or "" if there is nothing to tell
local batch_ids = { unpack(ARGV, 4) } -- the ended batches that the look has dealt with

if (redis.call('HGET', key('notify'), 'version') or '0') ~= version then
  return 0
end
even_when_full()
local number = redis.call('HINCRBY', key('notify'), 'version', 1)
redis.call('HSET', key('notify'), 'memory', memory)
for _, id in ipairs(batch_ids) do
  redis.call('SREM', key('batches:unnoticed'), id)
end
if message ~= '' then
  for _, id in ipairs(redis.call('ZRANGE', key('notify:receivers'), 0, -1)) do
    redis.call('ZADD', key('notify:outbox:' .. id), digits(number), digits(number) .. ':' .. message)
  end
end
return 1
