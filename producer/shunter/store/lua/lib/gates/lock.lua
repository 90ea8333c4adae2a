-- Lets the jobs of one lock run one at a time, by priority and then in the order of their submission.
--
-- One job owns the lock, from when it is queued until an attempt ends and it is not queued again. The others wait in
-- the line lock:ID. They join it before the queue, since workers may claim two messages in either order.
-- Ownership is checked against the owner's record, so no way of ending a job can leave a lock taken.
-- uses: job turns lines budget

local lock_gate = {}

do
  local CHECK_SECONDS = 5 -- how soon it is noticed that release 7963fd4 has moved an owner
  local WAITS_WITH_LOCK = { backend_closed = true, backend_full = true, tenant = true, worker = true }

  local function owner_of(lock)
    local id = redis.call('HGET', key('locks'), lock)
    local job = id and load(id)
    if job and (job.state == 'queued' or job.state == 'running' or WAITS_WITH_LOCK[job.reason]) then
      return job
    end
    return nil
  end

  local function check_later(lock)
    redis.call('ZADD', key('locks:due'), stamp(now + CHECK_SECONDS), lock)
  end

  local function give_to(job)
    redis.call('HSET', key('locks'), lock_of(job), job.id)
    check_later(lock_of(job))
  end

  local function wait_for_lock(job)
    local line = 'lock:' .. lock_of(job)
    wait_in(job, { line }, 'lock', 'another job has the lock ' .. job.lock)
    redis.call('ZADD', key(line), digits(turns.exact_place(job)), job.id)
  end

  local function pass_on_if_free(lock)
    if owner_of(lock) then
      check_later(lock)
      return
    end
    local job = first_in({ 'lock:' .. lock })
    if job then
      spend_on(job)
      give_to(job)
      wake(job, 'the lock ' .. job.lock .. ' is free')
    else
      redis.call('HDEL', key('locks'), lock)
      redis.call('ZREM', key('locks:due'), lock)
    end
  end

  function lock_gate.admit(job)
    if not job.lock then
      return true
    end
    local owner = owner_of(lock_of(job))
    if owner and owner.id == job.id then
      return true
    end
    local rival = owner or first_in({ 'lock:' .. lock_of(job) })
    if rival and (rival.state == 'running' or turns.exact_place(rival) < turns.exact_place(job)) then
      wait_for_lock(job)
      return false
    end
    if owner then -- it has not started, and this job comes before it
      wait_for_lock(owner)
    end
    give_to(job)
    return true
  end

  function lock_gate.release(job)
    if job.lock then
      pass_on_if_free(lock_of(job))
    end
  end

  function lock_gate.wake()
    for _, lock in ipairs(due_in('locks:due', now, math.max(0, budget.jobs))) do
      pass_on_if_free(lock)
    end
  end
end
