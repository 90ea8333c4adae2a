-- Adds to a running attempt's log. Only the lease's holder can.
-- uses: log

local id = ARGV[1] -- the job's id
local token = ARGV[2] -- the caller's lease token
local FIRST_OF_LOG = 3 -- from here on: what append_log takes

local lease, attempt = unpack(redis.call('HMGET', key('job:' .. id), 'lease', 'attempts'))
if lease == token then
  even_when_full()
  append_log(id, attempt, FIRST_OF_LOG)
end
