-- Detours. A job that a worker cannot serve moves to a lane that only the workers which can serve it read.
-- It stays queued with its priority, so it waits for a busy worker as any job does, and goes to the first that is free.
--
-- The lane's name says what its jobs need: "shunter.QUEUE", kombu's separator, the priority, then one need a line.
-- uses: job send hosts budget

local FORGET_SECONDS = 600 -- workers go on reading an empty detour for this long, so that its next job starts at once

local function send_on_detour(job, needs)
  local priority = priority_in_lane(job)
  local lane = 'shunter.' .. job.queue .. LANE_SEPARATOR .. priority .. '\n' .. table.concat(needs, '\n')
  move_to_lane(job, lane, priority)
  redis.call('ZADD', key('detours'), stamp(now), lane)
end

local function read_detour(lane)
  local queue, needs = string.match(lane, '^shunter%.(.-)' .. LANE_SEPARATOR .. '%d\n(.*)$')
  return queue, split(needs, '\n')
end

-- Returns a detour's jobs to their usual lane, from which any worker takes them.
local function abandon_detour(lane)
  local sent = key('sent:' .. lane)
  for _, id in ipairs(redis.call('ZRANGE', sent, 0, budget.jobs)) do
    local job = load(id)
    redis.call('ZREM', sent, id)
    if job then
      local priority = priority_in_lane(job)
      spend_on(job)
      move_to_lane(job, lane_for(job.queue, priority), priority)
    end
  end
end

-- Forgets the detours that are long empty, and abandons those that nobody has read for `patience_seconds`.
local function tend_detours(patience_seconds)
  local stored = redis.call('ZRANGE', key('detours'), 0, -1, 'WITHSCORES')
  for i = 1, #stored, 2 do
    local lane, idle_seconds = stored[i], now - stored[i + 1]
    if redis.call('EXISTS', key('sent:' .. lane)) == 0 then
      if idle_seconds > FORGET_SECONDS then
        redis.call('ZREM', key('detours'), lane)
      end
    elseif who_can_serve(read_detour(lane)) then
      redis.call('ZADD', key('detours'), stamp(now), lane)
    elseif idle_seconds > patience_seconds and not budget_spent() then
      abandon_detour(lane)
    end
  end
end

-- The detours that a worker is to read.
local function detours_for(name)
  local lanes = {}
  for _, lane in ipairs(redis.call('ZRANGE', key('detours'), 0, -1)) do
    local worker = load_worker(name)
    local queue, needs = read_detour(lane)
    if worker and contains(worker.queues, queue) and not lack_of(worker, needs) then
      lanes[#lanes + 1] = lane
    end
  end
  return lanes
end
