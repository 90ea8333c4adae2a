-- Gives jobs the labels that they lacked, and notes how far unlabelled.lua has come.
-- uses: job

local reached = ARGV[1] -- the creation time of the last job that was looked at
local FIRST_JOB = 2 -- from here on, for each job: its id, and its labels, one a line

even_when_full()
for i = FIRST_JOB, #ARGV, 2 do
  local job = load(ARGV[i])
  if job then
    for _, name in ipairs(split(ARGV[i + 1], '\n')) do
      label(job, name)
    end
  end
end
if tonumber(reached) > tonumber(redis.call('HGET', key('indexed'), 'created') or 0) then
  redis.call('HSET', key('indexed'), 'created', reached)
end
