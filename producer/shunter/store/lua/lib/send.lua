-- Queueing. The Celery message (protocol 2, as kombu stores it) is pushed in the same atomic step as the
-- state change, so a job is never queued without its message, and a producer needs no Celery.
-- uses: job turns

local MESSAGE = '{"body":"[[\\"%s\\",%d],{},null]","content-type":"application/json","content-encoding":"utf-8",'
  .. '"headers":{"lang":"py","task":"shunter.%s","id":"%s","root_id":"%s","retries":%d,"argsrepr":"%s",'
  .. '"kwargsrepr":"{}","position":%d},"properties":{"correlation_id":"%s","delivery_tag":"%s","delivery_mode":2,'
  .. '"priority":%d,"delivery_info":{"exchange":"","routing_key":"shunter.%s"}}}'

local LANE_SEPARATOR = '\6\22' -- kombu's, between a queue's name and a priority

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
  return 'shunter.' .. queue .. LANE_SEPARATOR .. priority
end

-- The sweeper compares positions to tell a lost message from one that is still in the lane.
local function push_message(job, priority, push, position)
  local task_id = job.id .. '-' .. job.ticket
  local message = string.format(
    MESSAGE,
    job.id, job.ticket, -- the body
    job.kind, task_id, task_id, tonumber(job.retries or 0), 'job ' .. job.id, position, -- the headers
    task_id, task_id .. '-' .. position, priority, job.queue -- the properties
  )
  redis.call(push, job.lane, message)
  if job.tenant then
    position = position + turns.TENANTS_FROM
    if not job.turn then
      save(job, { parked = turns.join('queued:' .. job.queue, job) })
    end
  end
  redis.call('ZADD', key('sent:' .. job.lane), digits(position), job.id)
  redis.call('SADD', key('lanes'), job.lane)
  look_again(job)
end

-- Makes the job `queued`, and sends its message: to the back of its lane, unless `in_front`.
local function send(job, event, detail, fields, in_front)
  local priority = celery_priority(job)
  fields = fields or {}
  fields.lane = lane_for(job.queue, priority)
  fields.queued = stamp(now)
  move(job, 'queued', event, detail, fields)
  if in_front then
    push_message(job, priority, 'RPUSH', 0)
  else
    push_message(job, priority, 'LPUSH', redis.call('INCR', key('position')))
  end
end

-- The priority of the message that the job was last sent with. A retry that Celery held has none of ours.
local function priority_in_lane(job)
  if not job.lane then
    return celery_priority(job)
  end
  return tonumber(string.match(job.lane, LANE_SEPARATOR .. '(%d)') or 0)
end

-- Keeps the job queued for another worker: with its reservation, turn and time in the queue, and no line of history.
local function requeue(job, lane)
  local reserved_until = job.called and redis.call('ZSCORE', key('called:' .. job.called), job.id)
  local fields = { lane = lane, called = job.called, turn = job.turn }
  if job.state ~= 'queued' then
    fields.queued = stamp(now)
  end
  move(job, 'queued', nil, nil, fields)
  if reserved_until then
    redis.call('ZADD', key('called:' .. job.called), reserved_until, job.id)
  end
end

local function move_to_lane(job, lane, priority)
  requeue(job, lane)
  push_message(job, priority, 'LPUSH', redis.call('INCR', key('position')))
end

-- The message's position is 0, since it is ahead of every other.
local function put_in_front(job, lane, priority)
  requeue(job, lane)
  push_message(job, priority, 'RPUSH', 0)
end

-- Returns the job to the front of its usual lane.
local function put_back(job)
  local priority = priority_in_lane(job)
  put_in_front(job, lane_for(job.queue, priority), priority)
end
