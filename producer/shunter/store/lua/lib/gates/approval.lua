-- Holds a job until an operator lets it start, if the job itself asks for that.
-- uses: approvals

local approval_gate = {}

function approval_gate.admit(job)
  if not lacks_approval(job, 'start') then
    return true
  end
  hold_for_approval(job, 'start')
  return false
end
