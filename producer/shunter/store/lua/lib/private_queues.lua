-- A command such as `shunter run` has a queue of its own, which nobody serves once the command has ended.
-- uses: job hosts

local PRIVATE_PREFIX = 'local-' -- as LOCAL_QUEUE_PREFIX in the settings

-- Moves a job from a private queue that has no worker to `default`, and says whether it did.
-- A job on a repository that was given by its path stays: only the worker of `shunter wait` would know the path.
local function leave_private_queue(job)
  if string.sub(job.queue, 1, #PRIVATE_PREFIX) ~= PRIVATE_PREFIX or #workers_of(job.queue) > 0 then
    return false
  end
  local repo = spec_of(job).repo
  if type(repo) == 'string' and string.sub(repo, 1, 1) == '/' then
    return false
  end
  redis.call('ZREM', key('index:queue:' .. job.queue), job.id)
  label(job, 'queue:default')
  save(job, { queue = 'default' })
  return true
end
