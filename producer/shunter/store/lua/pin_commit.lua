-- Fixes the commit that all of a job's attempts start from. Returns the one that holds: the first ever offered.
-- uses: job

local id = ARGV[1] -- the job's id
local commit = ARGV[2] -- the commit that this attempt found

even_when_full()
if job_exists(id) then
  redis.call('HSETNX', key('job:' .. id), 'base_commit', commit)
end
return read_field(id, 'base_commit') or commit
