-- Holds a job until its delay is over.
-- uses: job

local delay_gate = {}

function delay_gate.admit(job)
  local not_before = tonumber(job.not_before or 0)
  if not_before <= now then
    return true
  end
  wait(job, 'delay', 'delayed', not_before)
  look_again(job, not_before)
  return false
end
