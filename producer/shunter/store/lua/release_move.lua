-- Gives up a move because the archive cannot be used, and records why. The job is tried again shortly.
-- uses: job

local id = ARGV[1] -- the job's id
local number = ARGV[2] -- the move's number
local cause = ARGV[3] -- in words

local AGAIN_SECONDS = 1

even_when_full()
redis.call('HSET', key('archive:status'), 'move_error', cause)
if read_field(id, 'moves') == number then
  redis.call('HDEL', key('job:' .. id), 'move_tries')
  redis.call('ZADD', key('archive:queue'), 'XX', stamp(now + AGAIN_SECONDS), id)
end
