-- Fails a job whose deadline has passed, so that nothing is paid for an answer that comes too late.
-- uses: ending dependents

local deadline_gate = {}

function deadline_gate.admit(job)
  if now < tonumber(job.deadline) then
    return true
  end
  expire(job)
  visit_dependents()
  return false
end
