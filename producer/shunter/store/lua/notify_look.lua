-- Notes the receivers that a worker has, and gives it the fleet's next look at the findings if that is due.
-- Returns the time, the version and what the last look remembered, or nil.

local every_seconds = tonumber(ARGV[1]) -- the pause between the fleet's looks
local receivers = { unpack(ARGV, 2) } -- the ids of this worker's receivers

local FORGET_SECONDS = 7 * 86400 -- a receiver that no worker has had for this long has left the settings

even_when_full()
for _, id in ipairs(receivers) do
  redis.call('ZADD', key('notify:receivers'), stamp(now), id)
end
for _, id in ipairs(due_in('notify:receivers', now - FORGET_SECONDS, 10)) do
  redis.call('UNLINK', key('notify:receiver:' .. id), key('notify:outbox:' .. id))
  redis.call('ZREM', key('notify:receivers'), id)
end

local look_at, version, memory = unpack(redis.call('HMGET', key('notify'), 'look_at', 'version', 'memory'))
if look_at and tonumber(look_at) > now then
  return nil
end
redis.call('HSET', key('notify'), 'look_at', stamp(now + every_seconds))
return { stamp(now), version or '0', memory or '{}' }
