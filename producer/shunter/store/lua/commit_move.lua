-- Points a job's record to its copies in the archive, and removes the originals. Returns 1, or 0 if the job has been
-- claimed again, changed, retried or removed since this move was claimed.
-- uses: job parts

local id = ARGV[1] -- the job's id
local number = ARGV[2] -- the move's number
local ticket = ARGV[3] -- the job's ticket at the claim
local FIRST_COPY = 4 -- from here on, for each copy: its name, its reference and its stand-in

if read_field(id, 'moves') ~= number or read_field(id, 'ticket') ~= ticket then
  return 0
end

even_when_full()
local record = key('job:' .. id)
for i = FIRST_COPY, #ARGV, 3 do
  local name, reference, stand_in = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local family, which = string.match(name, '^([^:]*):?(.*)$')
  redis.call('HSET', record, 'archived:' .. name, reference)
  if family == 'log' then
    local log = key('log:' .. id .. ':' .. which)
    redis.call('UNLINK', log)
    redis.call('ZADD', log, 0, stand_in)
  elseif family == 'part' then
    redis.call('UNLINK', part_key(id, which))
    redis.call('HDEL', record, name)
  else
    redis.call('HSET', record, name, stand_in)
  end
end
redis.call('HDEL', record, 'untidy')
redis.call('HDEL', key('archive:status'), 'move_error')
local fell_due_meanwhile = redis.call('HDEL', record, 'move_again') == 1
unqueue_move(id)
if fell_due_meanwhile then
  queue_move(id, now)
end
return 1
