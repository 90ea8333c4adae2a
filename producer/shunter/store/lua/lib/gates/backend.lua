-- Chooses the first backend of the job's route that is open, or makes the job wait for one.
-- It reads `claim.probe_auth`, and sets `claim.backend` to the health of the one chosen. If it passed any over,
-- `claim.why_not_first` says why.
-- A pool is one step of the route, which is passed over only if all of its members are closed.
-- uses: job send health lines pools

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

-- The backends of the route's first step that are open, or that the job may probe in this `claim`. Then the closed
-- ones up to and in that step.
local function usable_backends(job, claim)
  local usable, closed = {}, {}
  for _, step in ipairs(pools.steps_of(job)) do
    for _, name in ipairs(step) do
      local backend = health(name)
      backend.is_pooled = #step > 1
      if backend.open or (claim and may_probe(job, backend, claim)) then
        usable[#usable + 1] = backend
      else
        closed[#closed + 1] = backend
      end
    end
    if #usable > 0 then
      break
    end
  end
  return pools.servable(job, usable), closed
end

-- The job waits for whichever comes first: one of the `closed` backends reopens, or a `full` one frees a slot.
local function wait_for_backends(job, closed, full)
  local lines, limits = {}, {}
  for _, backend in ipairs(closed) do
    redis.call('SADD', key('backends'), backend.name)
    lines[#lines + 1] = 'closed:' .. backend.name
  end
  if #full == 0 then
    park(job, lines, 'backend_closed', describe_shut(closed))
    return
  end
  local has_fallback = #pools.backends_of(job) > #closed + 1
  for _, backend in ipairs(full) do
    redis.call('SADD', key('backends'), backend.name)
    lines[#lines + 1] = 'full:' .. backend.name
    if has_fallback then
      lines[#lines + 1] = 'fallback:' .. backend.name
    end
    limits[#limits + 1] = backend.name .. ' is at its limit of ' .. backend.limit .. ' at once'
  end
  park(job, lines, 'backend_full', table.concat(limits, ', '))
end

function backend_gate.admit(job, claim)
  local usable, closed = usable_backends(job, claim)
  if job.retries and #usable > 0 then
    usable = pools.preferring(usable, function(backend)
      return backend.name == job.backend
    end)
    if usable[1].name ~= job.backend then
      -- Its backend closed during the backoff. One Celery task is one stay on one backend, so send a new one.
      send(job, 'queued', job.backend .. ' closed', { retries = false })
      return false
    end
  end
  local with_room = {}
  for _, backend in ipairs(usable) do
    if not (backend.open and backend.limit) or has_turn(job, room_of(backend.name), backend.free) then
      with_room[#with_room + 1] = backend
    end
  end
  if #with_room == 0 then
    -- Being busy is no reason to fall back to a backend that the caller likes less.
    wait_for_backends(job, closed, usable)
    return false
  end
  claim.backend = pools.pick(job, with_room, claim.worker)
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
  if backend.is_pooled then
    redis.call('HSET', key('backend:' .. backend.name), 'used_at', stamp(now))
  end
  local route = table.concat(pools.backends_of(job), ',')
  if route ~= job.route then -- the policy knows only backends, so a pool gives way to its members
    save(job, { route = route })
  end
  if job.called and job.called ~= backend.name then
    redis.call('ZREM', key('called:' .. job.called), job.id)
    backend_gate.pass_on(job, job.called)
  end
end

-- Moves the jobs of a line that is out of date to where they belong now. Only one that can run costs a message.
local function reconsider(line, detail)
  take_from({ line }, math.huge, function(job)
    local usable, closed = usable_backends(job)
    for _, backend in ipairs(usable) do
      if not backend.limit then
        wake(job, detail)
        return
      end
    end
    wait_for_backends(job, closed, usable)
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

function backend_gate.pass_on(_, reservation)
  wake_backend(reservation) -- nobody waits for a backend by the name of another gate's room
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
