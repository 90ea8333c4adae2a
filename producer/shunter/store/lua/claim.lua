-- Starts an attempt on the first backend of the job's route that is open, or makes the job wait for one.
-- ARGV: job id, ticket, lease token, worker, lease seconds, "1" to probe at once a backend closed for auth.
-- Returns the record if the caller now holds the lease.
-- uses: job send ending health

local id, ticket, token, worker, lease_seconds, eager = unpack(ARGV)
local job = load(id)

local function lease()
  redis.call('ZADD', key('due'), stamp(now + lease_seconds), id)
  return dump(id)
end

if job and job.lease == token then
  return lease() -- this very call went through before its reply was lost
end
if not job or job.ticket ~= ticket or not (job.state == 'queued' or job.reason == 'backoff') then
  return nil
end

redis.call('HSET', key('job:' .. id), 'ticket', ticket) -- a full Redis refuses this: do not pay for what it cannot keep
if now >= tonumber(job.deadline) then
  release(expire(job))
  return nil
end

local function park(lines, reason, detail, wake_at)
  wait(job, reason, detail, wake_at, { parked = table.concat(lines, ',') })
  local urgency = string.format('%.0f', (9 - job.priority) * 1e14 + math.floor(job.created / 100))
  for _, line in ipairs(lines) do
    redis.call('ZADD', key(line), urgency, id)
    redis.call('SADD', key('backends'), (string.match(line, ':(.*)')))
  end
  look_again(job)
end

local function run_on(backend)
  local number = job.attempts + 1
  local ready_at = job.reason and stamp(now) or nil -- a backoff is not time spent in the queue
  if job.backend and job.backend ~= backend.name then
    redis.call('HINCRBY', key('stats'), 'fallbacks|' .. job.backend, 1)
  end
  move(job, 'running', 'started', 'attempt ' .. number .. ' on ' .. backend.name, {
    lease = token, backend = backend.name, attempts = number, started = stamp(now), queued = ready_at,
    retries = job.backend == backend.name and job.retries or false,
    ['attempt:' .. number] = cjson.encode({ backend = backend.name, worker = worker, started_at = stamp(now) }),
  })
  label(job, 'backend:' .. backend.name)
  redis.call('SADD', key('running:' .. backend.name), id)
  if not backend.open then
    redis.call('HSET', key('backend:' .. backend.name), 'probe', id)
  end
  return lease()
end

local lines, reasons, first_reopening = {}, {}, nil
for _, name in ipairs(split(job.route)) do
  local backend = health(name)
  if backend.open or backend.wants_probe or (eager == '1' and backend.closed == 'auth' and not backend.paused) then
    if job.retries and name ~= job.backend then
      -- Its backend closed during the backoff. One Celery task is one stay on one backend, so send a new one.
      send(job, 'queued', job.backend .. ' closed', { retries = false })
      return nil
    elseif backend.free > 0 then
      return run_on(backend)
    elseif backend.open then
      lines[#lines + 1] = 'full:' .. name
      park(lines, 'backend_full', name .. ' is at its limit of ' .. backend.limit .. ' at once')
      return nil
    end
  end
  lines[#lines + 1] = 'closed:' .. name
  reasons[#reasons + 1] = name .. (backend.paused and ' is paused' or (' is closed (' .. backend.closed .. ')'))
  if not backend.paused then
    first_reopening = math.min(first_reopening or math.huge, backend.reopens_at)
  end
end
park(lines, 'backend_closed', table.concat(reasons, ', '), first_reopening)
return nil
