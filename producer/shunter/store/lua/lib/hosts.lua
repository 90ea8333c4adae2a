-- What a job needs of a host, and which workers can serve that.
--
-- A need is "host" (to run anything at all), "backend:NAME", "repo:NAME", "agent:NAME", "access:LEVEL" or
-- "feature:NAME". A worker lacks it if what it published says so, or if an attempt there has failed for want of it.
-- The hash faults:WORKER holds those failures, by need, each as JSON:
--
--   message       what went wrong
--   since         when it first did
--   retry_at      when one job may try again
--   wait_seconds  how long each such try puts the next one off
--   paid          whether an agent had worked before the fault showed
--   probe         the job of the latest try, and `lease` its lease
--
-- uses: job

local ACCESS_RANKS = { ['read-only'] = 1, edit = 2, unsafe = 3 }
local FAULTS_SECONDS = 86400 -- how long the faults of a worker that is gone stay in the store

local function contains(list, wanted)
  for _, item in ipairs(list or {}) do
    if item == wanted then
      return true
    end
  end
  return false
end

-- The job's options. Lua cannot decode every JSON value; the attempt's own stages then make the same checks.
local function spec_of(job)
  if not job.options then
    local decoded, spec = pcall(cjson.decode, read_field(job.id, 'spec'))
    job.options = decoded and spec or {}
  end
  return job.options
end

local function feature_needs(job)
  local needs = {}
  for _, feature in ipairs(spec_of(job).features or {}) do
    needs[#needs + 1] = 'feature:' .. feature
  end
  return needs
end

-- What the job needs to run on a backend; with none given, on any backend.
local function needs_of(job, backend)
  local needs = feature_needs(job)
  needs[#needs + 1] = 'host'
  for _, option in ipairs({ 'access', 'repo', 'agent' }) do
    local value = spec_of(job)[option]
    if type(value) == 'string' then
      needs[#needs + 1] = option .. ':' .. value
    end
  end
  if backend then
    needs[#needs + 1] = 'backend:' .. backend
  end
  return needs
end

local loaded_workers = {}

-- What a worker published (its WorkerInfo), with its `faults`. Nil if it has published nothing.
local function load_worker(name)
  if not loaded_workers[name] then
    local published = redis.call('HGET', key('workers'), name)
    if not published then
      return nil
    end
    local worker = cjson.decode(published)
    worker.faults = {}
    local stored = redis.call('HGETALL', key('faults:' .. name))
    for i = 1, #stored, 2 do
      worker.faults[stored[i]] = cjson.decode(stored[i + 1])
    end
    loaded_workers[name] = worker
  end
  return loaded_workers[name]
end

local function save_fault(worker, need, fault)
  worker.faults[need] = fault
  redis.call('HSET', key('faults:' .. worker.name), need, cjson.encode(fault))
  redis.call('EXPIRE', key('faults:' .. worker.name), FAULTS_SECONDS)
end

local function clear_fault(worker, need)
  worker.faults[need] = nil
  redis.call('HDEL', key('faults:' .. worker.name), need)
end

local function live_worker_names()
  return redis.call('ZRANGEBYSCORE', key('alive'), '(' .. stamp(now), '+inf')
end

-- The live workers of a queue. One that is draining counts, so that a restart does not fail the jobs that need it.
local function workers_of(queue)
  local workers = {}
  for _, name in ipairs(live_worker_names()) do
    local worker = load_worker(name)
    if worker and contains(worker.queues, queue) then
      workers[#workers + 1] = worker
    end
  end
  return workers
end

-- A worker of release 7963fd4 publishes no features, and reads no detour.
local function is_outdated(worker)
  return type(worker.features) ~= 'table'
end

local function is_set_up_for(worker, scope, name)
  if scope == 'backend' then
    return contains(worker.catalog.backends, name)
  elseif scope == 'repo' then
    return contains(worker.catalog.repos, name)
  elseif scope == 'agent' then
    return worker.catalog.agents[name] ~= nil
  elseif scope == 'access' then -- a level that only a later release knows is above ours
    return (ACCESS_RANKS[name] or math.huge) <= (ACCESS_RANKS[worker.max_access] or math.huge)
  elseif scope == 'feature' then
    return not is_outdated(worker) and contains(worker.features, name)
  end
  return scope == 'host'
end

-- Why the worker cannot meet a need, going only by what it published. Nil if it can.
local function published_lack(worker, need)
  local scope, name = string.match(need, '^([^:]*):?(.*)$')
  if not is_set_up_for(worker, scope, name) then
    return 'it has no ' .. scope .. ' ' .. name
  end
  for _, withheld in ipairs(worker.withheld or {}) do
    if withheld.scope == scope and (scope == 'host' or withheld.name == name) then
      return withheld.message
    end
  end
  return nil
end

-- Why the worker cannot meet all of the needs, or nil if it can.
-- A fault that is due for another try does not count, unless `strictly`.
local function lack_of(worker, needs, strictly)
  for _, need in ipairs(needs) do
    local lack = published_lack(worker, need)
    if lack then
      return lack
    end
    local fault = worker.faults[need]
    if fault and (strictly or tonumber(fault.retry_at) > now) then
      return fault.message
    end
  end
  return nil
end

-- Whether a current worker of the queue can meet the needs, and whether an outdated one can.
local function who_can_serve(queue, needs)
  local outdated_can = false
  for _, worker in ipairs(workers_of(queue)) do
    if not lack_of(worker, needs) then
      if not is_outdated(worker) then
        return true, outdated_can
      end
      outdated_can = true
    end
  end
  return false, outdated_can
end
