-- Admission: the gates that a job passes, in order, on its way to an attempt. Each gate is a file in gates/.
--
-- A gate is a table of functions, which are given the job and a table that the gates of one pass share:
--   admit    Returns true to let the job on. Otherwise it has dealt with the job: ended it, or made it `wait` or `park`
--            with a reason from WAITING_REASONS.
--   take     Optional. Takes what the job will hold while it runs, such as a slot. It is called only when every gate
--            has admitted the job, so a job that is held back holds nothing.
--   release  Optional. Gives that back once the attempt is recorded, and wakes whoever can use it. Its second argument
--            is the plan of record_outcome.lua.
--   pass_on  Optional. The job was woken for the room that the second argument names, and has been held back after
--            all. Wakes another in its place.
--   wake     Optional, and takes no arguments. Every sweep calls it, to wake the parked jobs that can now pass.
--
-- start.lua lists the gates before the queue, and claim_gates.lua those before an attempt. lines.lua has what a gate
-- needs to hold jobs in order, and to wake only as many as it has room for.

local function call_gates(gates, step, job, context)
  for _, gate in ipairs(gates) do
    if gate[step] then
      gate[step](job, context)
    end
  end
end

-- Whether every gate admits the job. It takes nothing.
local function admitted_by(gates, job, context)
  local reservation = job.called
  for _, gate in ipairs(gates) do
    if not gate.admit(job, context) then
      if reservation and not job.called then
        call_gates(gates, 'pass_on', job, reservation)
      end
      return false
    end
  end
  return true
end

local function pass_gates(gates, job, context)
  if not admitted_by(gates, job, context) then
    return false
  end
  call_gates(gates, 'take', job, context)
  return true
end
