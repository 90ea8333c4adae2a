-- Looks at every job whose moment has come, finds lost messages, and wakes the jobs that can now pass a gate.
-- Returns whether there is more to do (1 or 0), the time, the detours that the caller is to read, then the records
-- whose expired leases it took over.
-- uses: job send ending start budget dependents claim_gates detours

local lease_seconds = tonumber(ARGV[1]) -- how long a lease that is taken over lasts
local token = ARGV[2] -- the lease token to take them over with
local take_over_before = tonumber(ARGV[3]) -- from then on, leave them: this call may have waited out a stall of Redis
local worker = ARGV[4] -- the caller's name

local BATCH = 200
local DUE_BATCH = 25 -- half of the budget, so that a mass expiry does not keep other jobs asleep
local MESSAGE_BATCH = 2000
local CLAIM_SECONDS = 3 -- a worker claims a job within this long of taking its message
local SPARE_SECONDS = 0.5 -- how soon to look again at an expired lease that was left alone
local UNKNOWN_SECONDS = 3 -- how soon a later release's sweeper gets its next chance at a job that only it understands

local taken_over = {}

local function written_by_send(message)
  return string.sub(message, 1, 10) == string.sub(MESSAGE, 1, 10)
end

-- For a lane with no queued job, such as a cancelled backlog's. It stops at the first message that Celery wrote,
-- which may be a `shunter.submit` that exists nowhere else. Returns whether there may be more.
local function drop_stale_messages(lane)
  local oldest = redis.call('LRANGE', lane, -MESSAGE_BATCH, -1)
  local count = 0
  while count < #oldest and written_by_send(oldest[#oldest - count]) do
    count = count + 1
  end
  redis.call('LTRIM', lane, 0, -count - 1)
  return count == MESSAGE_BATCH
end

-- A lane is first in, first out. So a queued job's message has left it if the lane is empty or the next message
-- has a later position; a backlog of any size is never suspected. Returns whether there may be more.
local function suspect_lost_messages(lane)
  local sent = key('sent:' .. lane)
  local next_message = redis.call('LINDEX', lane, -1)
  local ids
  if next_message then
    local next_position = tonumber(string.match(next_message, '"position": ?(%d+)') or 0)
    ids = {}
    for _, from in ipairs({ 0, turns.TENANTS_FROM }) do
      local bound = '(' .. digits(from + next_position)
      for _, id in ipairs(redis.call('ZRANGEBYSCORE', sent, digits(from), bound, 'LIMIT', 0, BATCH - #ids)) do
        ids[#ids + 1] = id
      end
    end
  else
    ids = redis.call('ZRANGE', sent, 0, BATCH - 1)
  end
  for _, id in ipairs(ids) do
    redis.call('ZREM', sent, id)
    redis.call('ZADD', key('due'), 'LT', stamp(now + CLAIM_SECONDS), id)
  end
  if redis.call('EXISTS', sent) == 0 then
    if drop_stale_messages(lane) then
      return true
    end
    redis.call('SREM', key('lanes'), lane)
  end
  return #ids == BATCH
end

-- Unlike `look_again`, this takes no notice of the deadline.
local function postpone(job, seconds)
  redis.call('ZADD', key('due'), stamp(now + seconds), job.id)
end

local function take_over(job)
  if now >= take_over_before then
    postpone(job, SPARE_SECONDS)
    return
  end
  save(job, { lease = token })
  postpone(job, lease_seconds)
  taken_over[#taken_over + 1] = dump(job.id)
end

-- Celery drops every message of a kind that its worker does not know. One line of history covers such a run of
-- losses, or the record would grow until the deadline.
local function send_again(job)
  local detail = 'its message was lost'
  local _, last_detail = last_event(job)
  if last_detail == detail then
    send(job)
  else
    send(job, 'queued', detail)
  end
end

local function look_at(job)
  if job.state == 'running' then
    take_over(job)
  elseif not UNFINISHED[job.state] then -- a later release's state, which may hold paid work
    postpone(job, UNKNOWN_SECONDS)
  elseif now >= tonumber(job.deadline) then
    expire(job)
  elseif job.state == 'queued' then
    send_again(job)
  elseif job.reason == 'backoff' then
    send(job, 'queued', 'its retry is due')
  elseif WAITING_REASONS[job.reason] then
    start(job)
  else -- starting it would take it past a gate that only a later release knows
    look_again(job, now + UNKNOWN_SECONDS)
  end
end

even_when_full()
for _, id in ipairs(due_in('due', now, DUE_BATCH)) do
  local job = load(id)
  if budget_spent() then
    break
  elseif job then
    spend_on(job)
    look_at(job)
  else -- someone deleted the record by hand
    redis.call('ZREM', key('due'), id)
  end
end

local more = #due_in('due', now, 1) -- 1 or 0, since Redis would turn false into nil
for _, lane in ipairs(redis.call('SMEMBERS', key('lanes'))) do
  if suspect_lost_messages(lane) then
    more = 1
  end
end
call_gates(CLAIM_GATES, 'wake')
tend_detours(lease_seconds)
visit_dependents()
if budget_spent() then
  more = 1
end
return { more, stamp(now), detours_for(worker), unpack(taken_over) }
