-- Waiting lines. A gate parks the jobs that it holds in a line (a sorted set), and wakes only as many as can pass.
--
-- A gate with limited room, such as a backend's slots, describes it as { lines = {NAME, ...}, called = NAME }. The set
-- called:NAME holds the jobs that were woken for that room and are yet to be claimed.
-- Tenants take turns in a line (see turns.lua), and each one's jobs go by priority and age.
-- uses: job send budget turns

local RESERVE_SECONDS = 5 -- how long room stays reserved for the job that was sent to take it

-- By priority, then by age. The age is shortened so that both fit the 53 bits of a score.
local function place_of(priority, created)
  return (9 - priority) * 1e14 + math.floor(created / 100)
end

-- Makes the job wait until it is woken from one of the lines, to which the caller adds it, or its deadline passes.
-- Between two attempts, each cause gets one line of history, however often the job meets it.
local function wait_in(job, lines, reason, detail, wake_at)
  local fields = { parked = table.concat(lines, ',') }
  local noted = job.noted or '\n'
  if string.find(noted, '\n' .. detail .. '\n', 1, true) then
    wait_quietly(job, reason, detail, wake_at, fields)
  else
    fields.noted = noted .. detail .. '\n'
    wait(job, reason, detail, wake_at, fields)
  end
  look_again(job)
end

-- Holds the job back in waiting lines.
local function park(job, lines, reason, detail, wake_at)
  wait_in(job, lines, reason, detail, wake_at)
  local place = place_of(job.priority, job.created)
  if job.tenant then
    place = place + turns.TENANTS_FROM
  end
  for _, line in ipairs(lines) do
    redis.call('ZADD', key(line), digits(place), job.id)
    if job.tenant then
      save(job, { parked = job.parked .. ',' .. turns.join(line, job) })
    end
  end
end

-- Queues a parked job. The history tells of that only if it told of the wait.
local function wake(job, detail, fields, in_front)
  if last_event(job) == 'waiting' then
    send(job, 'queued', detail, fields, in_front)
  else
    send(job, nil, nil, fields, in_front)
  end
end

-- The most urgent job in any of the lines, or nil if they are empty.
local function first_in(lines)
  local first_id, first_place, first_line = nil, math.huge, nil
  for _, line in ipairs(lines) do
    local id, place = unpack(redis.call('ZRANGE', key(line), 0, 0, 'WITHSCORES'))
    if id and tonumber(place) < first_place then
      first_id, first_place, first_line = id, tonumber(place), line
    end
  end
  if not first_id then
    return nil
  end
  local job = load(first_id)
  if job then
    return job
  end
  redis.call('ZREM', key(first_line), first_id) -- someone deleted the record by hand
  return first_in(lines)
end

-- The most urgent job of the party whose turn it is, which is charged for it. Nil if the lines are empty.
local function next_in(lines)
  local parties = turns.tenants_in(lines)
  if #parties == 0 then
    return first_in(lines)
  end
  budget.jobs = budget.jobs - math.floor(#parties / 10) -- each tenant costs a few reads
  for _, line in ipairs(lines) do
    if turns.without_tenant(line, 1)[1] then
      parties[#parties + 1] = turns.NO_TENANT
      break
    end
  end
  local contest = table.concat(lines, ',')
  turns.sort(contest, parties)
  turns.charge(contest, parties[1])
  if parties[1] == turns.NO_TENANT then
    return first_in(lines)
  end
  local own_lines = {}
  for i, line in ipairs(lines) do
    own_lines[i] = turns.own_line(line, parties[1])
  end
  return first_in(own_lines)
end

-- Hands up to `count` jobs to `handle`, each in its turn and within the budget. It must take each out of the lines.
local function take_from(lines, count, handle)
  while count > 0 and not budget_spent() do
    local job = next_in(lines)
    if not job then
      return
    end
    spend_on(job)
    handle(job)
    count = count - 1
  end
end

-- Wakes jobs for the `free` places of a room, less those that are reserved for jobs that were woken before.
local function wake_for(room, free, detail)
  local called = key('called:' .. room.called)
  local reserved = redis.call('ZCOUNT', called, stamp(now), '+inf')
  take_from(room.lines, free - reserved, function(job)
    -- Other tenants' turns come after this one, so it must not wait behind its own party's flood.
    local in_front = job.tenant ~= nil or #turns.tenants_in(room.lines) > 0
    wake(job, detail, { called = room.called }, in_front)
    redis.call('ZADD', called, stamp(now + RESERVE_SECONDS), job.id)
  end)
end

-- Among tenants only `wake_for` says who is next. Any other job may have only a place that nobody waits for.
local function has_shared_turn(job, room, free)
  local called = key('called:' .. room.called)
  if tonumber(redis.call('ZSCORE', called, job.id) or 0) >= now then
    return free >= 1
  end
  free = free - redis.call('ZCOUNT', called, stamp(now), '+inf')
  if job.called ~= room.called then -- one whose reservation has lapsed is still ahead of the line
    for _, line in ipairs(room.lines) do
      free = free - redis.call('ZCARD', key(line))
    end
  end
  return free >= 1
end

-- Whether one of the `free` places of a room is left for this job, once those ahead of it have theirs.
-- Without this, whichever message a worker happened to take next would overtake the whole line.
local function has_turn(job, room, free)
  if job.tenant or #turns.tenants_in(room.lines) > 0 then
    return has_shared_turn(job, room, free)
  end
  local place = place_of(job.priority, job.created)
  for _, line in ipairs(room.lines) do
    free = free - redis.call('ZCOUNT', key(line), '-inf', '(' .. digits(place))
  end
  local called = key('called:' .. room.called)
  if free < 1 or free > redis.call('ZCARD', called) then
    return free >= 1
  end
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', called, stamp(now), '+inf')) do
    local priority, created, tenant = unpack(redis.call('HMGET', key('job:' .. id), 'priority', 'created', 'tenant'))
    if tenant or (priority and place_of(priority, created) < place) then
      free = free - 1
    end
  end
  return free >= 1
end
