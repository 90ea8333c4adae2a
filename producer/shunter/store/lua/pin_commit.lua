-- Fixes the commit that all of a job's attempts start from. ARGV: job id, commit. Returns the one that holds.

local job = key('job:' .. ARGV[1])
if redis.call('EXISTS', job) == 1 then
  redis.call('HSETNX', job, 'base_commit', ARGV[2])
end
return redis.call('HGET', job, 'base_commit') or ARGV[2]
