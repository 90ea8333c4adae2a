-- Stores jobs, all or none.
-- Returns {"ok", record, ...}, or the name of a refusal, the place of the job that it concerns, and a job's id.
-- A check returns only the records of repeated jobs that have been to the archive.
-- uses: submission

local mode = ARGV[1] -- "store", "check" to store nothing, or "more" if further jobs of the batch will follow
local FIRST_JOB = 2 -- from here on, for each job: its control fields (JSON), spec and prompt

return submit_jobs(mode, FIRST_JOB)
