-- Looks at every job whose moment has come. ARGV: lease seconds, a token with which to take over expired leases,
-- and the time from which to leave them alone, since this call may have waited out a stall of Redis itself.
-- Returns whether there is more to do, the time, then the records taken over.
-- uses: job send ending health

local BATCH = 200
local CLAIM_SECONDS = 3 -- a worker claims a job within this long of taking its message

local lease_seconds, token = tonumber(ARGV[1]), ARGV[2]
local may_take_over = now < tonumber(ARGV[3])
local reply = { 0, stamp(now) }
local full = type(redis.pcall('SET', key('nothing'), '', 'XX')) == 'table' -- the only table is an error

-- For a lane with no queued job, such as a cancelled backlog's. It stops at the first message that Celery wrote,
-- which may be a `shunter.submit` that exists nowhere else. Returns whether there may be more.
local function drop_stale_messages(lane)
  local oldest = redis.call('LRANGE', lane, -10 * BATCH, -1)
  local count = 0
  while count < #oldest and string.sub(oldest[#oldest - count], 1, 10) == string.sub(MESSAGE, 1, 10) do
    count = count + 1
  end
  redis.call('LTRIM', lane, 0, -count - 1)
  return count == 10 * BATCH
end

-- A lane is first in, first out. So a queued job's message has left it if the lane is empty or the next message
-- has a later position; a backlog of any size is never suspected.
local function suspect_lost_messages(lane)
  local next_message = redis.call('LINDEX', lane, -1)
  local bound = '+inf'
  if next_message then
    bound = '(' .. (string.match(next_message, '"position": ?(%d+)') or 0)
  end
  local ids = redis.call('ZRANGEBYSCORE', key('sent:' .. lane), '-inf', bound, 'LIMIT', 0, BATCH)
  for _, id in ipairs(ids) do
    redis.call('ZREM', key('sent:' .. lane), id)
    redis.call('ZADD', key('due'), 'LT', stamp(now + CLAIM_SECONDS), id)
  end
  if redis.call('EXISTS', key('sent:' .. lane)) == 0 then
    if drop_stale_messages(lane) then
      return true
    end
    redis.call('SREM', key('lanes'), lane)
  end
  return #ids == BATCH
end

local function look(job)
  if job.state == 'running' and not may_take_over then
    redis.call('ZADD', key('due'), stamp(now + 0.5), job.id)
  elseif job.state == 'running' then
    save(job, { lease = token })
    redis.call('ZADD', key('due'), stamp(now + lease_seconds), job.id)
    reply[#reply + 1] = dump(job.id)
  elseif now >= tonumber(job.deadline) then
    expire(job)
  elseif job.state == 'queued' and full then -- no worker can claim it, and each new message would cost memory
    look_again(job, now + CLAIM_SECONDS)
  elseif job.state == 'queued' then
    send(job, 'queued', 'its message was lost')
  elseif job.reason == 'backoff' then
    send(job, 'queued', 'its retry is due')
  else
    start(job)
  end
end

even_when_full()
for _, id in ipairs(due_in('due', now, BATCH)) do
  local job = load(id)
  if job then
    look(job)
  else -- someone deleted the record by hand
    redis.call('ZREM', key('due'), id)
  end
end
local more = #due_in('due', now, 1) > 0
for _, lane in ipairs(redis.call('SMEMBERS', key('lanes'))) do
  more = suspect_lost_messages(lane) or more
end
for _, name in ipairs(redis.call('SMEMBERS', key('backends'))) do
  more = call_waiting(name) or more
end
reply[1] = more and 1 or 0
return reply
