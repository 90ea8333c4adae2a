-- Records for how long ended jobs are kept, and returns that many seconds.

local seconds = tonumber(ARGV[1]) -- what the caller's settings say
local may_shorten = ARGV[2] == '1' -- whether that holds even if the store has kept jobs for longer
local default_seconds = ARGV[3] -- what jobs that ended before any such record are taken to be kept for

even_when_full()
local so_far = redis.call('GET', key('retention'))
if not so_far and redis.call('EXISTS', key('ended')) == 1 then
  so_far = default_seconds
end
if so_far and not may_shorten then
  seconds = math.max(seconds, tonumber(so_far))
end
redis.call('SET', key('retention'), stamp(seconds))
return stamp(seconds)
