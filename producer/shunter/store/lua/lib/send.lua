-- Queueing. The Celery message (protocol 2, as kombu stores it) is pushed in the same atomic step as the
-- state change, so a job is never queued without its message, and a producer needs no Celery.

local MESSAGE = '{"body":"[[\\"%s\\",%d],{},null]","content-type":"application/json","content-encoding":"utf-8",'
  .. '"headers":{"lang":"py","task":"shunter.%s","id":"%s","root_id":"%s","retries":%d,"argsrepr":"%s",'
  .. '"kwargsrepr":"{}","position":%d},"properties":{"correlation_id":"%s","delivery_tag":"%s","delivery_mode":2,'
  .. '"priority":%d,"delivery_info":{"exchange":"","routing_key":"shunter.%s"}}}'

-- A job that has already had its turn goes one priority up, so that it does not start again behind the backlog.
local function send(job, event, detail, fields)
  local resumed = tonumber(job.attempts) > 0 or job.parked or job.state == 'queued'
  local step = 9 - math.min(9, job.priority + (resumed and 1 or 0)) -- Celery counts down: 0 goes first
  local lane = 'shunter.' .. job.queue .. (step > 0 and ('\6\22' .. step) or '')
  fields = fields or {}
  fields.lane = lane
  fields.queued = stamp(now)
  move(job, 'queued', event, detail, fields)

  local position = redis.call('INCR', key('position'))
  local task = job.id .. '-' .. job.ticket
  redis.call('LPUSH', lane, string.format(
    MESSAGE, job.id, job.ticket, job.kind, task, task, tonumber(job.retries or 0), 'job ' .. job.id, position,
    task, task .. '-' .. position, step, job.queue))
  redis.call('ZADD', key('sent:' .. lane), position, job.id)
  redis.call('SADD', key('lanes'), lane)
  look_again(job)
end
