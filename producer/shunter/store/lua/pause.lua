-- Pauses or resumes a backend. ARGV: its name, and why it is paused or "" to resume it.
-- uses: job send health

local name, why = ARGV[1], ARGV[2]
even_when_full()
if why == '' then
  redis.call('HDEL', key('backend:' .. name), 'paused')
  reopen(name)
else
  redis.call('SADD', key('backends'), name)
  redis.call('HSET', key('backend:' .. name), 'paused', why)
end
call_waiting(name)
