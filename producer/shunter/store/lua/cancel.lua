-- Cancels a job. One that a worker holds is only marked: the worker ends the agent and records that.
-- Returns 1, or nil if there is no such job.
-- uses: job ending dependents

local id = ARGV[1] -- the job's id
local message = ARGV[2] -- who cancels it, in words

local job = load(id)
if not job then
  return nil
end
even_when_full()
if job.lease then
  if not job.cancel then
    note(job, 'cancel_requested', message, { cancel = message })
  end
elseif not has_ended(id, job.state) then
  give_up(job, 'cancelled', message)
  visit_dependents()
end
return 1
