-- Pools: one name in a chain for several backends, of which any will do.
-- uses: job hosts

local pools = {}

-- The job's route as steps, each a list of backends that are as good as one another: a pool's members, or one backend.
-- Once an attempt has started, the route names members, and the chain still tells which belong together.
function pools.steps_of(job)
  if job.steps then
    return job.steps
  end
  local chain = split(job.reviewing or job.chain)
  local stored = redis.call('HMGET', key('pools'), unpack(chain))
  local members, named_by = {}, {}
  for i, name in ipairs(chain) do
    members[name] = split(stored[i] or name)
    for _, member in ipairs(members[name]) do
      named_by[member] = named_by[member] or name
    end
  end

  local steps, step_of, seen = {}, {}, {}
  for _, name in ipairs(split(job.route)) do
    for _, member in ipairs(members[name] or { name }) do
      local step_name = named_by[member] or member
      if not step_of[step_name] then
        step_of[step_name] = {}
        steps[#steps + 1] = step_of[step_name]
      end
      if not seen[member] then
        seen[member] = true
        table.insert(step_of[step_name], member)
      end
    end
  end
  job.steps = steps
  return steps
end

-- Every backend that the job may still use, in order.
function pools.backends_of(job)
  local names = {}
  for _, step in ipairs(pools.steps_of(job)) do
    for _, name in ipairs(step) do
      names[#names + 1] = name
    end
  end
  return names
end

-- The backends that pass the test, or all of them if none does.
function pools.preferring(backends, test)
  if #backends < 2 then
    return backends
  end
  local passed = {}
  for _, backend in ipairs(backends) do
    if test(backend) then
      passed[#passed + 1] = backend
    end
  end
  if #passed == 0 then
    return backends
  end
  return passed
end

-- Leaves out the members that no worker of the job's queue can serve. A job waits for a busy one rather than try those.
function pools.servable(job, backends)
  return pools.preferring(backends, function(backend)
    return who_can_serve(job.queue, { 'backend:' .. backend.name })
  end)
end

-- The member to use, of those that would take the job now.
function pools.pick(job, backends, worker_name)
  backends = pools.preferring(backends, function(backend)
    local worker = load_worker(worker_name)
    return worker and not lack_of(worker, { 'backend:' .. backend.name })
  end)
  backends = pools.preferring(backends, function(backend)
    -- A job that is handed back stays where its conversation may still be cached.
    return backend.name == job.backend and backend.name == split(job.route)[1]
  end)
  backends = pools.preferring(backends, function(backend)
    return not backend.open -- it is due for a probe, without which it would never reopen
  end)
  if #backends == 1 then
    return backends[1]
  end

  local best, best_running, best_used_at = nil, math.huge, math.huge
  for _, backend in ipairs(backends) do
    local running = redis.call('SCARD', key('running:' .. backend.name))
    local used_at = tonumber(redis.call('HGET', key('backend:' .. backend.name), 'used_at') or 0)
    if running < best_running or (running == best_running and used_at < best_used_at) then
      best, best_running, best_used_at = backend, running, used_at
    end
  end
  return best
end
