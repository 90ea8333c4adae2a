-- Returns what the latest worker published, then for each live one what it published and its faults (see hosts.lua).
-- It takes no arguments.

local reply = { redis.call('GET', key('catalog')) or '' }
for _, name in ipairs(redis.call('ZRANGEBYSCORE', key('alive'), '(' .. stamp(now), '+inf')) do
  reply[#reply + 1] = { redis.call('HGET', key('workers'), name), redis.call('HGETALL', key('faults:' .. name)) }
end
return reply
