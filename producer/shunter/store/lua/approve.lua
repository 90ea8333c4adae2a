-- Lets a job that waits for approval go on. Returns "ok", or the name of a refusal.
-- uses: job deadlines start dependents

local id = ARGV[1] -- the job's id
local by = ARGV[2] -- who approves it

local job = load(id)
if not job then
  return 'missing'
end
if job.reason ~= 'approval' then
  return 'not_waiting'
end

even_when_full() -- it lets an accepted job go on
local step = read_field(id, 'awaits')
note(job, 'approved', 'to ' .. step .. ', by ' .. by, { approved = (job.approved or '') .. ',' .. step })
deadlines.restart(job)
start(job)
visit_dependents()
return 'ok'
