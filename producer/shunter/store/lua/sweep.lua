-- Looks at every job whose moment has come. ARGV: lease seconds, and a token with which to take over expired
-- leases ("" to leave them alone). Returns whether there is more to do, then the records taken over.
-- uses: job send flow health

local BATCH = 200
local CLAIM_SECONDS = 3 -- a worker claims a job within this long of taking its message

local lease_seconds, token = tonumber(ARGV[1]), ARGV[2]
local reply = { 0 }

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
    redis.call('SREM', key('lanes'), lane)
  end
  return #ids == BATCH
end

local function look(job)
  if job.state == 'running' and token == '' then
    redis.call('ZADD', key('due'), stamp(now + 0.5), job.id)
  elseif job.state == 'running' then
    save(job, { lease = token })
    redis.call('ZADD', key('due'), stamp(now + lease_seconds), job.id)
    reply[#reply + 1] = dump(job.id)
  elseif now >= tonumber(job.deadline) then
    expire(job)
  elseif job.state == 'queued' then
    send(job, 'queued', 'its message was lost')
  elseif job.reason == 'backoff' then
    send(job, 'queued', 'its retry is due')
  else
    start(job)
  end
end

even_when_full()
local due = due_in('due', now, BATCH)
local more = #due == BATCH
for _, id in ipairs(due) do
  local job = load(id)
  if job then
    look(job)
  else -- someone deleted the record by hand
    redis.call('ZREM', key('due'), id)
  end
end
for _, lane in ipairs(redis.call('SMEMBERS', key('lanes'))) do
  more = suspect_lost_messages(lane) or more
end
for _, name in ipairs(redis.call('SMEMBERS', key('backends'))) do
  more = call_waiting(name) or more
end
reply[1] = more and 1 or 0
return reply
