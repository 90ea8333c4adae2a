-- Holding a job for an operator. A step is "start" or "publish".
-- uses: job deadlines

local AWAITING_APPROVAL = 'index:waiting:approval'

local function lists(steps, step)
  return string.find(steps or '', step, 1, true) ~= nil
end

local function lacks_approval(job, step)
  return lists(job.approval, step) and not lists(job.approved, step)
end

-- For a repository that asks for more than the job did.
local function require_approval(job, step)
  if not lists(job.approval, step) then
    save(job, { approval = (job.approval or '') .. ',' .. step })
  end
end

local function hold_for_approval(job, step)
  local fields = { parked = AWAITING_APPROVAL, awaits = step }
  wait(job, 'approval', "waiting for an operator's approval to " .. step, nil, fields)
  redis.call('ZADD', key(AWAITING_APPROVAL), job.created, job.id)
  deadlines.stop(job)
end
