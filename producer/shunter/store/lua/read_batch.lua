-- Reads some of a batch's jobs, oldest first. Returns the batch's hash, whether more jobs are on their way, and for
-- each job its id, creation time, state and whether it has ended.
-- uses: job

local id = ARGV[1] -- the batch's id
local after = ARGV[2] -- the creation time of the last job that the caller has
local limit = ARGV[3] -- how many jobs

local record = key('batch:' .. id)
local is_filling = tonumber(redis.call('HGET', record, 'filling_until') or 0) > now
local rows = redis.call('ZRANGEBYSCORE', key('index:batch:' .. id), '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, limit)
local jobs = {}
for i = 1, #rows, 2 do
  local state = read_field(rows[i], 'state')
  if state then
    jobs[#jobs + 1] = { rows[i], digits(tonumber(rows[i + 1])), state, has_ended(rows[i], state) }
  end
end
return { redis.call('HGETALL', record), is_filling, jobs }
