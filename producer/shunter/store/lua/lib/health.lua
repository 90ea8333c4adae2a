-- Backend health and slots, shared by the fleet. The fields of the hash backend:NAME are:
--
--   paused      who paused it, in words
--   closed      why it is closed: a failure category, or "daily_cap"
--   message     the error that closed it
--   reopens_at  when it is expected to serve again
--   probe_at    when one job may try it
--   probe       the job that is trying it
--   streak      how many attempts in a row have asked to close it
--   limit       the most attempts that it may run at once
--   limit_by    the worker that set the limit
--   used_at     when a pool last chose it
--
-- uses: common

-- The stored fields, and what follows from them: `open`, `wants_probe`, and how many slots are `free`.
local function health(name)
  local paused, closed, reopens_at, probe_at, probe, limit, streak = unpack(redis.call(
    'HMGET', key('backend:' .. name), 'paused', 'closed', 'reopens_at', 'probe_at', 'probe', 'limit', 'streak'))
  local backend = {
    name = name,
    paused = paused,
    closed = closed,
    reopens_at = tonumber(reopens_at or ''),
    probe_at = tonumber(probe_at or ''),
    probe = probe,
    limit = tonumber(limit or ''),
    streak = streak,
    open = not (paused or closed),
    free = math.huge,
  }
  backend.wants_probe = closed and not paused and not probe and backend.probe_at <= now
  if backend.limit then
    backend.free = backend.limit - redis.call('SCARD', key('running:' .. name))
  end
  return backend
end

-- Why these backends take no job, in words, and when the first of them will by itself (nil if all are paused).
local function describe_shut(backends)
  local reasons, first_reopening = {}, nil
  for _, backend in ipairs(backends) do
    if backend.paused and backend.closed then
      reasons[#reasons + 1] = backend.name .. ' is paused, and closed (' .. backend.closed .. ')'
    elseif backend.paused then
      reasons[#reasons + 1] = backend.name .. ' is paused'
    else
      reasons[#reasons + 1] = backend.name .. ' is closed (' .. backend.closed .. ')'
      first_reopening = math.min(first_reopening or math.huge, backend.reopens_at)
    end
  end
  return table.concat(reasons, ', '), first_reopening
end

-- Ends a closure. A pause is the operator's, and stays.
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
  redis.call('HSET', key('backend:' .. name),
    'closed', closure.reason,
    'message', closure.message,
    'reopens_at', stamp(reopens_at),
    'probe_at', stamp(now + closure.probe_seconds))
end
