-- Adds to a running attempt's log. ARGV: job id, lease token, then what append_log takes.
-- uses: log

local lease, attempt = unpack(redis.call('HMGET', key('job:' .. ARGV[1]), 'lease', 'attempts'))
if lease == ARGV[2] then
  append_log(ARGV[1], attempt, 3)
end
