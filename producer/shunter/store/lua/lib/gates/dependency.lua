-- Holds a job until the jobs before it have ended, and fails it if those that it needs did not succeed.
-- uses: job deadlines dependencies ending

local dependency_gate = {}

function dependency_gate.admit(job)
  local found = check_dependencies(job)
  if found.failed then
    give_up(job, 'dependency_failed', 'It comes after job ' .. found.failed .. ', which ' .. found.how)
    return false
  end
  local is_stopped = found.pending and deadlines.stopped_upstream(job)
  if not is_stopped then
    deadlines.restart(job)
  end
  if found.pending then
    local detail = 'waiting for job ' .. found.pending
    local already_noted = job.reason == 'dependency' and read_field(job.id, 'wait_detail') == detail
    if not already_noted then
      wait(job, 'dependency', detail)
    end
    if is_stopped then
      deadlines.stop(job)
    else
      look_again(job)
    end
    return false
  end
  return true
end
