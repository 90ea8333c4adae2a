-- Returns what the latest worker published, then what each live one did. It takes no arguments.

local reply = { redis.call('GET', key('catalog')) or '' }
for _, name in ipairs(redis.call('ZRANGEBYSCORE', key('alive'), '(' .. stamp(now), '+inf')) do
  reply[#reply + 1] = redis.call('HGET', key('workers'), name)
end
return reply
