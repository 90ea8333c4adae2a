-- Chooses the first backend of the job's route that is open, or makes the job wait for one.
-- It reads `claim.probe_auth`, and sets `claim.backend` to the health of the one chosen. If it passed any over,
-- `claim.why_not_first` says why.
-- uses: job send health lines

local backend_gate = {}

-- A closure that ends within this long is sat out by the jobs that wait for a slot and have nowhere else to go.
local BRIEF_SECONDS = 60

-- Its slots while it is open, and its probe while it is closed.
local function room_of(name)
  return { lines = { 'closed:' .. name, 'full:' .. name }, called = name }
end

local function may_probe(job, backend, claim)
  if backend.free < 1 then
    return false
  elseif claim.probe_auth and backend.closed == 'auth' and not backend.paused then
    return true
  end
  return backend.wants_probe and has_turn(job, room_of(backend.name), 1)
end

-- The first backend of the route that is open, or that the job may probe in this `claim`; then those before it.
local function choose_backend(job, claim)
  local closed = {}
  for _, name in ipairs(split(job.route)) do
    local backend = health(name)
    if backend.open or (claim and may_probe(job, backend, claim)) then
      return backend, closed
    end
    closed[#closed + 1] = backend
  end
  return nil, closed
end

-- The job waits for whichever comes first: one of the `closed` backends reopens, or the `full` one frees a slot.
local function wait_for_backends(job, closed, full)
  local lines = {}
  for _, backend in ipairs(closed) do
    redis.call('SADD', key('backends'), backend.name)
    lines[#lines + 1] = 'closed:' .. backend.name
  end
  if not full then
    park(job, lines, 'backend_closed', describe_shut(closed))
    return
  end
  redis.call('SADD', key('backends'), full.name)
  lines[#lines + 1] = 'full:' .. full.name
  if #split(job.route) > #closed + 1 then
    lines[#lines + 1] = 'fallback:' .. full.name
  end
  park(job, lines, 'backend_full', full.name .. ' is at its limit of ' .. full.limit .. ' at once')
end

function backend_gate.admit(job, claim)
  local backend, closed = choose_backend(job, claim)
  if not backend then
    wait_for_backends(job, closed)
    return false
  end
  if job.retries and backend.name ~= job.backend then
    -- Its backend closed during the backoff. One Celery task is one stay on one backend, so send a new one.
    send(job, 'queued', job.backend .. ' closed', { retries = false })
    return false
  end
  if backend.open and backend.limit and not has_turn(job, room_of(backend.name), backend.free) then
    -- Being busy is no reason to fall back to a backend that the caller likes less.
    wait_for_backends(job, closed, backend)
    return false
  end
  claim.backend = backend
  if #closed > 0 then
    claim.why_not_first = describe_shut(closed)
  end
  return true
end

function backend_gate.take(job, claim)
  local backend = claim.backend
  redis.call('SADD', key('running:' .. backend.name), job.id)
  if not backend.open then
    redis.call('HSET', key('backend:' .. backend.name), 'probe', job.id)
  end
end

-- Moves the jobs of a line that is out of date to where they belong now. Only one that can run costs a message.
local function reconsider(line, detail)
  take_from({ line }, math.huge, function(job)
    local backend, closed = choose_backend(job)
    if backend and not backend.limit then
      wake(job, detail)
    else
      wait_for_backends(job, closed, backend)
    end
  end)
end

-- Queues as many of the jobs that wait for a backend as it can now take.
local function wake_backend(name)
  local room = room_of(name)
  if redis.call('EXISTS', key('closed:' .. name), key('full:' .. name)) == 0 then
    return
  end
  local backend = health(name)
  if backend.open and backend.limit then
    wake_for(room, backend.free, name .. ' has a free slot')
    reconsider('closed:' .. name, name .. ' reopened')
  elseif backend.open then
    take_from(room.lines, math.huge, function(job)
      wake(job, name .. ' reopened')
    end)
  else
    if backend.wants_probe and backend.free > 0 then
      wake_for(room, 1, name .. ' is due to be probed')
    end
    -- No slot will come soon, so the jobs that wait for one get the chance to fall back.
    local is_brief = not backend.paused and backend.reopens_at - now <= BRIEF_SECONDS
    if is_brief then
      reconsider('fallback:' .. name, name .. ' closed')
    else
      reconsider('full:' .. name, name .. ' closed')
    end
  end
end

function backend_gate.release(job)
  redis.call('SREM', key('running:' .. job.backend), job.id)
  wake_backend(job.backend)
end

function backend_gate.wake()
  for _, name in ipairs(redis.call('SMEMBERS', key('backends'))) do
    wake_backend(name)
  end
end
