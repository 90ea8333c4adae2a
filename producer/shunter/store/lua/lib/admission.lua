-- Admission: the gates that a job passes, in order, on its way to an attempt. Each gate is a file in gates/.
--
-- A gate is a table of functions, which are given the job and a table that the gates of one pass share:
--   admit  Returns true to let the job on. Otherwise it has dealt with the job: ended it, or made it `wait` or `park`
--          with a reason from WAITING_REASONS. Whatever opens the gate later must `send` a parked job again.
--   take   Optional. Takes what the job will hold while it runs, such as a slot. It is called only when every gate
--          has admitted the job, so a job that is held back holds nothing.
--
-- start.lua lists the gates before the queue, and claim.lua those before an attempt.

local function pass_gates(gates, job, context)
  for _, gate in ipairs(gates) do
    if not gate.admit(job, context) then
      return false
    end
  end
  for _, gate in ipairs(gates) do
    if gate.take then
      gate.take(job, context)
    end
  end
  return true
end
