-- Takes the oldest message that a receiver is owed. It falls due again when the lease is up, in case this worker dies.
-- Returns the message as "NUMBER:JSON" and which try this is, or nil.

local id = ARGV[1] -- the receiver
local lease_seconds = tonumber(ARGV[2]) -- how long the caller has to settle it

local receiver = key('notify:receiver:' .. id)
local oldest = redis.call('ZRANGE', key('notify:outbox:' .. id), 0, 0)[1]
if not oldest or tonumber(redis.call('HGET', receiver, 'try_at') or 0) > now then
  return nil
end
even_when_full()
redis.call('HSET', receiver, 'try_at', stamp(now + lease_seconds))
return { oldest, redis.call('HINCRBY', receiver, 'tries', 1) }
