-- Holds a job until an operator lets it start, if the claiming worker's settings ask for that.
-- It reads `claim.guarded_repos`, so it depends on nothing that a producer knew.
-- uses: hosts approvals gates/approval

local repo_approval_gate = {}

local function may_use_one_of(job, repos)
  local spec = spec_of(job)
  if next(spec) then
    return contains(repos, spec.repo)
  end
  -- A spec that Lua cannot read must be no way round.
  return string.find(read_field(job.id, 'spec'), '"repo"', 1, true) ~= nil
end

function repo_approval_gate.admit(job, claim)
  if #claim.guarded_repos > 0 and may_use_one_of(job, claim.guarded_repos) then
    require_approval(job, 'start')
  end
  return approval_gate.admit(job)
end
