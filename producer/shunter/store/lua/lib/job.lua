-- The job record, and the one function through which its state changes. records.py describes every field.
-- uses: common

-- The fields that `load` reads. The prompt, the result and other large values are never brought into Lua.
local CONTROL = {
  'state', 'kind', 'ticket', 'queue', 'priority', 'chain', 'route', 'created', 'not_before', 'deadline', 'lifetime',
  'attempts', 'events', 'lease', 'started', 'backend', 'retries', 'cancel', 'reason', 'lane', 'parked', 'called',
  'labels', 'after', 'needs', 'references', 'flight', 'webhook_url', 'exact_reason', 'noted', 'trying',
  'approval', 'approved', 'awaits_since', 'outbox', 'publishing', 'tenant', 'turn', 'lock', 'reviewing',
}

-- A later release may store states and waiting reasons that are not listed here.
local ENDED = { succeeded = true, failed = true, cancelled = true }
local UNFINISHED = { queued = true, waiting = true, running = true }
-- Release 7963fd4 refuses a reason that it does not know, so each stands here with the nearest one that it does.
-- That is stored in `reason`, and a newer one in `exact_reason`.
local WAITING_REASONS = {
  delay = 'delay',
  backoff = 'backoff',
  dependency = 'dependency',
  backend_closed = 'backend_closed',
  backend_full = 'backend_full',
  worker = 'backend_closed',
  approval = 'delay',
  publication = 'delay',
  lock = 'delay',
  tenant = 'backend_full',
}

-- The job's control fields, or nil if there is no such job.
local function load(id)
  local values = redis.call('HMGET', key('job:' .. id), unpack(CONTROL))
  if not values[1] then
    return nil
  end
  local job = { id = id }
  for i, field in ipairs(CONTROL) do
    job[field] = values[i] or nil
  end
  if job.exact_reason then -- it names its ticket, since release 7963fd4 moves a job without removing it
    job.reason = string.match(job.exact_reason, '^' .. job.ticket .. ':(.*)$') or job.reason
  end
  return job
end

-- One field of a job, or false.
local function read_field(id, field)
  return redis.call('HGET', key('job:' .. id), field)
end

local function job_exists(id)
  return redis.call('EXISTS', key('job:' .. id)) == 1
end

-- The whole record, for a script's reply.
local function dump(id)
  return redis.call('HGETALL', key('job:' .. id))
end

-- For a state that only a later release knows, the record's time of ending decides.
local function has_ended(id, state)
  if ENDED[state] then
    return true
  elseif UNFINISHED[state] then
    return false
  end
  return read_field(id, 'ended') ~= false
end

-- The jobs that this one comes after or refers to.
local function upstream_ids(job)
  return split((job.after or '') .. ',' .. (job.references or ''))
end

-- The id of the job's lock, which is its tenant's own. A list of lines is joined by commas, so it has none.
local function lock_of(job)
  return (job.tenant or '') .. ':' .. string.gsub(job.lock, ',', '\t')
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
  redis.pcall('PUBLISH', key('changes'), job.id) -- an ACL may allow no channel; watchers then poll
end

-- The event and the detail of the latest line of the job's history.
local function last_event(job)
  local _, event, detail = unpack(cjson.decode(read_field(job.id, 'event:' .. job.events)))
  return event, detail
end

-- Lists the job in an index. The record remembers that, so that a purge can take it out again.
local function label(job, name)
  if redis.call('ZADD', key('index:' .. name), job.created, job.id) == 1 then
    save(job, { labels = job.labels .. '\n' .. name })
  end
end

-- Has the sweeper look at the job at `moment`, or at its deadline if that is sooner or no moment is given.
local function look_again(job, moment)
  local due_at = math.min(moment or math.huge, tonumber(job.deadline))
  redis.call('ZADD', key('due'), stamp(due_at), job.id)
end

-- Takes the job out of every line that its present state put it in.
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

-- Changes the job's state. Every move takes a new ticket, so each message sent before it is stale.
-- With no `event`, it leaves no line in the history.
local function move(job, state, event, detail, fields)
  leave_lines(job)
  if job.state ~= state then
    if job.state then
      redis.call('ZREM', key('index:state:' .. job.state), job.id)
    end
    redis.call('ZADD', key('index:state:' .. state), job.created, job.id)
  end
  if job.lock and state ~= 'queued' and state ~= 'running' then -- the next sweep sees whether that frees the lock
    redis.call('ZADD', key('locks:due'), 0, lock_of(job))
  end
  -- These belong to the state that is being left, so they go unless the caller sets them anew.
  for _, field in ipairs({ 'lane', 'called', 'parked', 'reason', 'exact_reason', 'lease', 'turn' }) do
    fields[field] = fields[field] or false
  end
  fields.state = state
  fields.ticket = (job.ticket or 0) + 1
  if event then
    note(job, event, detail, fields)
  else
    save(job, fields)
  end
end

local function waiting_fields(job, reason, detail, wake_at, fields)
  fields = fields or {}
  fields.reason = WAITING_REASONS[reason]
  if fields.reason ~= reason then
    fields.exact_reason = digits((job.ticket or 0) + 1) .. ':' .. reason
  end
  fields.wait_detail = detail
  fields.wait_until = ''
  if wake_at then
    fields.wait_until = stamp(wake_at)
  end
  return fields
end

-- Holds the job back. `wake_at` is only what callers are told: `look_again` or a waiting line must end the wait.
local function wait(job, reason, detail, wake_at, fields)
  move(job, 'waiting', 'waiting', detail, waiting_fields(job, reason, detail, wake_at, fields))
end

-- The same, with no line in the history.
local function wait_quietly(job, reason, detail, wake_at, fields)
  move(job, 'waiting', nil, nil, waiting_fields(job, reason, detail, wake_at, fields))
end
