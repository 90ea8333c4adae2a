-- Extends the lease on a publication. Returns whether its holder should go on (1 or 0).
-- uses: job publications

local id = ARGV[1] -- the job's id
local token = ARGV[2] -- the caller's lease token
local lease_seconds = ARGV[3] -- how much longer the lease lasts

local job = load(id)
if not job or job.lease ~= token then
  return 0
end
even_when_full()
schedule_publication(job, now + lease_seconds)
if job.cancel then
  return 0
end
return 1
