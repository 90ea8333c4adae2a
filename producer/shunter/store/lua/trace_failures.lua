-- Follows each of some jobs back through the failures that keep it from being retried. Returns for each the job at
-- which that ended, which is itself if nothing is in its way, or "" if it led to a removed job.
-- One call does bounded work, so the caller asks again about what it got, until that no longer changes.
-- uses: job dependencies

-- ARGV: the jobs' whole ids

local reads_left = 5000
local reached = {} -- by the id of a job that this call has passed

local function trace(id)
  local passed = {}
  while not reached[id] and reads_left > 0 do
    passed[#passed + 1] = id
    local state, after, needs, publishing =
      unpack(redis.call('HMGET', key('job:' .. id), 'state', 'after', 'needs', 'publishing'))
    reads_left = reads_left - 1 - #split(after)
    local obstacle = not publishing and check_dependencies({ after = after, needs = needs }).failed
    if obstacle then
      id = obstacle
    else
      reached[id] = state and id or ''
    end
  end
  local last = reached[id] or id
  for _, passed_id in ipairs(passed) do
    reached[passed_id] = last
  end
  return last
end

local reply = {}
for i, id in ipairs(ARGV) do
  reply[i] = trace(id)
end
return reply
