-- Stores a job as a run of a schedule, outside its ticks. Returns the job's record, or nil if there is no such schedule.
-- uses: schedules schedule_runs

local name = ARGV[1] -- the schedule's name
local JOB = 2 -- from here on, the job, as `submit_jobs` takes it

if not schedule_field(name, 'name') then
  return nil
end
return store_run(name, JOB)
