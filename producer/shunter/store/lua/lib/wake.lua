-- Waking the jobs that wait for a backend: only as many as it can take, so that a backlog does not stampede.
-- uses: job send health

local RESERVE_SECONDS = 5 -- how long a slot or a probe stays reserved for the job that was sent to take it
local WAKE_BATCH = 200

-- Queues up to `count` jobs from the head of a waiting line, and returns how many left it.
-- With `reserve_on`, a backend's name, each is counted against that backend until a worker claims it.
local function wake_line(line, count, detail, reserve_on)
  if count < 1 then
    return 0
  end
  local ids = redis.call('ZRANGE', key(line), 0, math.min(count, WAKE_BATCH) - 1)
  for _, id in ipairs(ids) do
    local job = load(id)
    if job then
      send(job, 'queued', detail, { called = reserve_on })
      if reserve_on then
        redis.call('ZADD', key('called:' .. reserve_on), stamp(now + RESERVE_SECONDS), id)
      end
    else -- someone deleted the record by hand
      redis.call('ZREM', key(line), id)
    end
  end
  return #ids
end

-- Queues as many of the jobs that wait for a backend as it can now take. Returns whether more may follow.
local function wake_waiting(name)
  local closed_line, full_line = 'closed:' .. name, 'full:' .. name
  if redis.call('EXISTS', key(closed_line), key(full_line)) == 0 then
    return false
  end
  local backend = health(name)
  local reserved = redis.call('ZCOUNT', key('called:' .. name), stamp(now), '+inf')

  if backend.open then
    local reserve_on = nil
    if backend.limit then
      reserve_on = name
    end
    local for_slots = wake_line(full_line, backend.free - reserved, name .. ' has a free slot', reserve_on)
    local for_reopening = wake_line(closed_line, WAKE_BATCH, name .. ' reopened')
    return for_slots + for_reopening >= WAKE_BATCH
  end

  if backend.wants_probe and backend.free > 0 then
    wake_line(closed_line, 1 - reserved, name .. ' is due to be probed', name)
  end
  -- No slot will come soon, so the jobs that waited for one get the chance to fall back.
  return wake_line(full_line, WAKE_BATCH, name .. ' closed') >= WAKE_BATCH
end
