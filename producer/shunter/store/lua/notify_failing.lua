-- Returns each receiver whose latest try failed: its id, the error, for how long it has failed, and how much it is owed.

local IN_USE_SECONDS = 60 -- one that no worker has had for longer is no longer tried

local failing = {}
for _, id in ipairs(redis.call('ZRANGEBYSCORE', key('notify:receivers'), stamp(now - IN_USE_SECONDS), '+inf')) do
  local fault, since = unpack(redis.call('HMGET', key('notify:receiver:' .. id), 'error', 'failing_since'))
  if fault then
    failing[#failing + 1] = { id, fault, stamp(now - since), redis.call('ZCARD', key('notify:outbox:' .. id)) }
  end
end
return failing
