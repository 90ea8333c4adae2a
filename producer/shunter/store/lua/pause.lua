-- Pauses or resumes a backend. Resuming also ends a closure.
-- uses: health wake

local name = ARGV[1] -- the backend's name
local reason = ARGV[2] -- why it is paused, or "" to resume it

even_when_full()
if reason == '' then
  redis.call('HDEL', key('backend:' .. name), 'paused')
  reopen(name)
else
  redis.call('SADD', key('backends'), name)
  redis.call('HSET', key('backend:' .. name), 'paused', reason)
end
wake_waiting(name)
