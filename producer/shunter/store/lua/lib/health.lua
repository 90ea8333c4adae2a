-- Backend health and slots, shared by the fleet.

local CALL_SECONDS = 5 -- how long a slot or a probe stays reserved for the job that was sent to take it
local CALL_BATCH = 200

local function health(name)
  local values = redis.call('HMGET', key('backend:' .. name),
    'paused', 'closed', 'reopens_at', 'probe_at', 'probe', 'limit', 'streak')
  local backend = {
    name = name, paused = values[1], closed = values[2], reopens_at = tonumber(values[3] or ''),
    probe_at = tonumber(values[4] or ''), probe = values[5], limit = tonumber(values[6] or ''), streak = values[7],
  }
  backend.open = not (backend.paused or backend.closed)
  backend.wants_probe = backend.closed and not backend.paused and not backend.probe and backend.probe_at <= now
  backend.free = backend.limit and backend.limit - redis.call('SCARD', key('running:' .. name)) or math.huge
  return backend
end

local function reopen(name)
  redis.call('HDEL', key('backend:' .. name), 'closed', 'message', 'reopens_at', 'probe_at', 'probe', 'streak')
end

-- A closure never shortens one that is in force: a brief rate limit does not reopen a spent quota.
local function close(name, closure)
  local backend = health(name)
  local reopens_at = now + closure.seconds
  if backend.closed and backend.probe_at > now and backend.reopens_at > reopens_at then
    return
  end
  redis.call('SADD', key('backends'), name)
  redis.call('HSET', key('backend:' .. name), 'closed', closure.reason, 'message', closure.message,
    'reopens_at', stamp(reopens_at), 'probe_at', stamp(now + closure.probe_seconds))
end

local function call_from(line, backend, count, detail, reserve)
  if count < 1 then
    return 0
  end
  local ids = redis.call('ZRANGE', key(line .. backend.name), 0, math.min(count, CALL_BATCH) - 1)
  for _, id in ipairs(ids) do
    local job = load(id)
    if job then
      send(job, 'queued', backend.name .. detail, { called = reserve and backend.name })
    else -- someone deleted the record by hand
      redis.call('ZREM', key(line .. backend.name), id)
    end
    if job and reserve then
      redis.call('ZADD', key('called:' .. backend.name), stamp(now + CALL_SECONDS), id)
    end
  end
  return #ids
end

-- Queues as many of the jobs that wait for a backend as it can now take. Returns whether more may follow.
local function call_waiting(name)
  if redis.call('EXISTS', key('closed:' .. name), key('full:' .. name)) == 0 then
    return false
  end
  local backend = health(name)
  local called = redis.call('ZCOUNT', key('called:' .. name), stamp(now), '+inf')
  if backend.open then
    local slots = call_from('full:', backend, backend.free - called, ' has a free slot', backend.limit)
    return slots + call_from('closed:', backend, CALL_BATCH, ' reopened') >= CALL_BATCH
  end
  if backend.wants_probe and backend.free > 0 then
    call_from('closed:', backend, 1 - called, ' is due to be probed', true)
  end
  return call_from('full:', backend, CALL_BATCH, ' closed') >= CALL_BATCH
end
