-- Leaves a job to other workers if this one lacks something that it needs, and they do not.
-- If none can serve it, it runs here, and so falls back or fails with the cause.
-- It reads `claim.worker` and `claim.backend`, and sets `claim.put_back` if the caller should pause.
-- uses: job send hosts detours

local host_gate = {}

-- Returns whether the job was left to a worker that meets these needs.
local function hand_on(job, needs, claim)
  local current_can, outdated_can = who_can_serve(job.queue, needs)
  if current_can then
    send_on_detour(job, needs)
    return true
  end
  -- Just after an outage of Redis, no worker counts as alive yet, not even this one.
  local fleet_unknown = tonumber(redis.call('ZSCORE', key('alive'), claim.worker) or 0) <= now
  if outdated_can or fleet_unknown then
    put_back(job)
    claim.put_back = true
    return true
  end
  return false
end

function host_gate.admit(job, claim)
  local worker = load_worker(claim.worker)
  if not worker then
    return true
  end
  claim.needs = needs_of(job, claim.backend.name)
  if not lack_of(worker, claim.needs) then
    return true
  end
  if hand_on(job, claim.needs, claim) then
    return false
  end
  -- Nobody has it all. A worker that lacks only the backend can still let the job fall back to the next one.
  local other_needs = needs_of(job)
  return not (lack_of(worker, other_needs) and hand_on(job, other_needs, claim))
end

-- An attempt that needs what has failed on this host is the next try of it.
function host_gate.take(job, claim)
  local worker = load_worker(claim.worker)
  local tried = {}
  for _, need in ipairs(claim.needs or {}) do
    local fault = worker.faults[need]
    if fault then
      fault.retry_at = stamp(now + fault.wait_seconds)
      fault.probe = job.id
      fault.lease = claim.token
      save_fault(worker, need, fault)
      tried[#tried + 1] = need
    end
  end
  save(job, { trying = #tried > 0 and table.concat(tried, '\n') })
end

function host_gate.release(job, plan)
  local worker = job.trying and plan.healthy and load_worker(plan.worker)
  if worker then
    for _, need in ipairs(split(job.trying, '\n')) do
      clear_fault(worker, need)
    end
  end
end
