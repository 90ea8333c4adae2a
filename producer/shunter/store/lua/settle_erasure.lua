-- Records that a removed job's objects have been erased.

local id = ARGV[1] -- the job's id

even_when_full()
redis.call('HDEL', key('archive:status'), 'erase_error')
local unsafe_until = redis.call('ZSCORE', key('archive:writing'), id)
if unsafe_until and tonumber(unsafe_until) > now then
  -- A move was under way, and may yet write an object and then die. So the job is erased once more, later.
  redis.call('ZADD', key('archive:erasures'), unsafe_until, id)
else
  redis.call('ZREM', key('archive:writing'), id)
  redis.call('ZREM', key('archive:erasures'), id)
  redis.call('HDEL', key('archive:erasing'), id)
end
