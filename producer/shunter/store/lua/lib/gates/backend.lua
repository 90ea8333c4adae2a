-- Chooses the first backend of the job's route that is open, or makes the job wait for one.
-- It reads `claim.probe_auth`, and sets `claim.backend` to the health of the one chosen.
-- uses: job send health

local backend_gate = {}

local function may_try(backend, claim)
  if backend.open or backend.wants_probe then
    return true
  end
  return claim.probe_auth and backend.closed == 'auth' and not backend.paused
end

-- The job waits for whichever comes first: one of the `closed` backends reopens, or the `full` one frees a slot.
local function wait_for_backends(job, closed, full)
  local lines, reasons, first_reopening = {}, {}, nil
  for _, backend in ipairs(closed) do
    redis.call('SADD', key('backends'), backend.name)
    lines[#lines + 1] = 'closed:' .. backend.name
    if backend.paused then
      reasons[#reasons + 1] = backend.name .. ' is paused'
    else
      reasons[#reasons + 1] = backend.name .. ' is closed (' .. backend.closed .. ')'
      first_reopening = math.min(first_reopening or math.huge, backend.reopens_at)
    end
  end
  if full then
    redis.call('SADD', key('backends'), full.name)
    lines[#lines + 1] = 'full:' .. full.name
    park(job, lines, 'backend_full', full.name .. ' is at its limit of ' .. full.limit .. ' at once')
  else
    park(job, lines, 'backend_closed', table.concat(reasons, ', '), first_reopening)
  end
end

function backend_gate.admit(job, claim)
  local closed = {}
  for _, name in ipairs(split(job.route)) do
    local backend = health(name)
    if may_try(backend, claim) then
      if job.retries and name ~= job.backend then
        -- Its backend closed during the backoff. One Celery task is one stay on one backend, so send a new one.
        send(job, 'queued', job.backend .. ' closed', { retries = false })
        return false
      elseif backend.free > 0 then
        claim.backend = backend
        return true
      elseif backend.open then
        -- Being busy is no reason to fall back to a backend that the caller likes less.
        wait_for_backends(job, closed, backend)
        return false
      end
    end
    closed[#closed + 1] = backend
  end
  wait_for_backends(job, closed)
  return false
end

function backend_gate.take(job, claim)
  local backend = claim.backend
  redis.call('SADD', key('running:' .. backend.name), job.id)
  if not backend.open then
    redis.call('HSET', key('backend:' .. backend.name), 'probe', job.id)
  end
end
