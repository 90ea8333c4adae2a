-- Queueing. The Celery message (protocol 2, as kombu stores it) is pushed in the same atomic step as the
-- state change, so a job is never queued without its message, and a producer needs no Celery.
-- uses: job

local MESSAGE = '{"body":"[[\\"%s\\",%d],{},null]","content-type":"application/json","content-encoding":"utf-8",'
  .. '"headers":{"lang":"py","task":"shunter.%s","id":"%s","root_id":"%s","retries":%d,"argsrepr":"%s",'
  .. '"kwargsrepr":"{}","position":%d},"properties":{"correlation_id":"%s","delivery_tag":"%s","delivery_mode":2,'
  .. '"priority":%d,"delivery_info":{"exchange":"","routing_key":"shunter.%s"}}}'

-- A job that has already had its turn goes one priority up, so that it does not start again behind the backlog.
local function celery_priority(job)
  local priority = tonumber(job.priority)
  local had_its_turn = tonumber(job.attempts) > 0 or job.parked or job.state == 'queued'
  if had_its_turn then
    priority = math.min(9, priority + 1)
  end
  return 9 - priority -- Celery counts down: 0 goes first
end

-- The name that kombu gives to the list for one queue and priority.
local function lane_for(queue, priority)
  if priority == 0 then
    return 'shunter.' .. queue
  end
  return 'shunter.' .. queue .. '\6\22' .. priority
end

-- Makes the job `queued`, and sends its message.
local function send(job, event, detail, fields)
  local priority = celery_priority(job)
  local lane = lane_for(job.queue, priority)
  fields = fields or {}
  fields.lane = lane
  fields.queued = stamp(now)
  move(job, 'queued', event, detail, fields)

  -- The sweeper compares positions to tell a lost message from one that is still in the lane.
  local position = redis.call('INCR', key('position'))
  local task_id = job.id .. '-' .. job.ticket
  local message = string.format(
    MESSAGE,
    job.id, job.ticket, -- the body
    job.kind, task_id, task_id, tonumber(job.retries or 0), 'job ' .. job.id, position, -- the headers
    task_id, task_id .. '-' .. position, priority, job.queue -- the properties
  )
  redis.call('LPUSH', lane, message)
  redis.call('ZADD', key('sent:' .. lane), position, job.id)
  redis.call('SADD', key('lanes'), lane)
  look_again(job)
end
