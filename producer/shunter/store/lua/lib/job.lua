-- The job record, and the one function through which its state changes.

local CONTROL = {
  'state', 'kind', 'ticket', 'queue', 'priority', 'chain', 'route', 'created', 'not_before', 'deadline', 'lifetime',
  'attempts', 'events', 'lease', 'started', 'backend', 'retries', 'cancel', 'reason', 'lane', 'parked', 'called',
  'labels', 'after', 'needs', 'references', 'flight', 'webhook_url',
}
local ENDED = { succeeded = true, failed = true, cancelled = true }

local function load(id)
  local values = redis.call('HMGET', key('job:' .. id), unpack(CONTROL))
  if not values[1] then
    return nil
  end
  local job = { id = id }
  for i, field in ipairs(CONTROL) do
    job[field] = values[i] or nil
  end
  return job
end

local function dump(id)
  return redis.call('HGETALL', key('job:' .. id))
end

-- Writes fields to the record and to the loaded copy. `false` removes a field.
local function save(job, fields)
  local written, removed = {}, {}
  for field, value in pairs(fields) do
    if value then
      written[#written + 1] = field
      written[#written + 1] = value
    elseif job[field] then
      removed[#removed + 1] = field
    end
    job[field] = value or nil
  end
  if #written > 0 then
    redis.call('HSET', key('job:' .. job.id), unpack(written))
  end
  if #removed > 0 then
    redis.call('HDEL', key('job:' .. job.id), unpack(removed))
  end
end

-- Saves fields together with the line of history that explains them, and wakes whoever watches the job.
local function note(job, event, detail, fields)
  fields = fields or {}
  fields.events = (job.events or 0) + 1
  fields['event:' .. fields.events] = cjson.encode({ stamp(now), event, detail or '' })
  save(job, fields)
  redis.call('PUBLISH', key('changes'), job.id)
end

local function label(job, name)
  if redis.call('ZADD', key('index:' .. name), job.created, job.id) == 1 then
    save(job, { labels = job.labels .. '\n' .. name })
  end
end

local function look_again(job, moment)
  redis.call('ZADD', key('due'), stamp(math.min(moment or math.huge, tonumber(job.deadline))), job.id)
end

-- Says when to try the job's webhook next; with no moment, never. Each receiver has a line of its own, so that the
-- backlog of a slow one is not in anyone's way.
local function schedule_webhook(job, moment)
  local origin = string.lower(string.match(job.webhook_url, '^[^/]*//[^/?#]*'))
  for _, line in ipairs({ key('webhooks'), key('webhooks:' .. origin) }) do
    if moment then
      redis.call('ZADD', line, stamp(moment), job.id)
    else
      redis.call('ZREM', line, job.id)
    end
  end
  if moment then
    redis.call('SADD', key('receivers'), origin)
  end
end

local function leave_lines(job)
  if job.lane then
    redis.call('ZREM', key('sent:' .. job.lane), job.id)
  end
  if job.called then
    redis.call('ZREM', key('called:' .. job.called), job.id)
  end
  for _, line in ipairs(split(job.parked)) do
    redis.call('ZREM', key(line), job.id)
  end
end

-- Every move takes a new ticket, so each message sent before it is stale.
local function move(job, state, event, detail, fields)
  leave_lines(job)
  if job.state ~= state then
    if job.state then
      redis.call('ZREM', key('index:state:' .. job.state), job.id)
    end
    redis.call('ZADD', key('index:state:' .. state), job.created, job.id)
  end
  for _, field in ipairs({ 'lane', 'called', 'parked', 'reason', 'lease' }) do
    fields[field] = fields[field] or false
  end
  fields.state = state
  fields.ticket = (job.ticket or 0) + 1
  note(job, event, detail, fields)
end

local function wait(job, reason, detail, wake_at, fields)
  fields = fields or {}
  fields.reason = reason
  fields.wait_detail = detail
  fields.wait_until = wake_at and stamp(wake_at) or ''
  move(job, 'waiting', 'waiting', detail, fields)
end
