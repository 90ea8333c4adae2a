-- Holding a job for an operator. A step is "start" or "publish".
-- uses: job

local AWAITING_APPROVAL = 'index:waiting:approval'
local NEVER_SECONDS = 100 * 366 * 86400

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

-- No sweeper of any release looks at the job meanwhile, so it cannot expire. approve.lua gives it the time back.
local function hold_for_approval(job, step)
  local fields = { parked = AWAITING_APPROVAL, awaits = step, awaits_since = stamp(now) }
  wait(job, 'approval', "waiting for an operator's approval to " .. step, nil, fields)
  redis.call('ZADD', key(AWAITING_APPROVAL), job.created, job.id)
  redis.call('ZADD', key('due'), stamp(now + NEVER_SECONDS), job.id)
end
