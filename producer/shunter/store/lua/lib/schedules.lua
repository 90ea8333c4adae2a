-- A schedule's hash. Lua knows no cron: workers work out the ticks, and the scripts keep each of them single.
--
--   name           its name, which is TENANT:NAME if a tenant saved it
--   tenant         the tenant of its jobs
--   timing, rules  JSON: its `Timing` and its `TickRules`
--   template       JSON: its `JobTemplate`
--   preview        the start of its prompt
--   created        when it was first stored
--   start          when its timing was stored, which `every` counts from
--   settled        the moment up to which every tick has been fired or given up; it never goes back
--   version        when it last changed; what a worker planned from an older one is void
--   paused         who paused it
--   held           its due tick waits for an earlier run to end
--   error          JSON: the `FiringError` of its latest firing
--   retrying       its due tick is the one that failed so
--   runs           how many jobs it has made
--   last_run       JSON: the `LastRun`, without the job's state
--   going          its latest jobs that had not ended when the last one was stored, newest first
--   skipped:NAME   the field NAME of its `SkippedTicks`
-- uses: job ownership

local function schedule_key(name)
  return key('schedule:' .. name)
end

local function schedule_field(name, field)
  return redis.call('HGET', schedule_key(name), field)
end

-- Moves the schedule to a tenant's list, or with nil to nobody's.
local function assign_schedule(name, tenant)
  local earlier = schedule_field(name, 'tenant')
  if earlier then
    redis.call('ZREM', tenant_key(earlier, 'schedules'), name)
    redis.call('HDEL', schedule_key(name), 'tenant')
  end
  if tenant then
    redis.call('ZADD', tenant_key(tenant, 'schedules'), 0, name)
    redis.call('HSET', schedule_key(name), 'tenant', tenant)
  end
  if earlier ~= (tenant or false) then -- its runs so far are somebody else's jobs
    redis.call('HDEL', schedule_key(name), 'last_run', 'going')
  end
end

-- The hash for a script's reply, with its latest job's state as `last_state`. It is empty if there is no such schedule.
local function dump_schedule(name, without_template)
  local record = {}
  for _, field in ipairs(redis.call('HKEYS', schedule_key(name))) do
    if not (without_template and field == 'template') then
      record[#record + 1] = field
      record[#record + 1] = schedule_field(name, field)
    end
  end
  local last_run = schedule_field(name, 'last_run')
  local state = last_run and read_field(cjson.decode(last_run).job_id, 'state')
  if state then
    record[#record + 1] = 'last_state'
    record[#record + 1] = state
  end
  return record
end

-- Voids what workers have planned, and has one of them look at the schedule at `moment`, or never.
local function look_at_schedule(name, moment)
  redis.call('HSET', schedule_key(name), 'version', stamp(now))
  if moment then
    redis.call('ZADD', key('schedules:due'), stamp(moment), name)
  else
    redis.call('ZREM', key('schedules:due'), name)
  end
end

-- Gives up the ticks before now without counting them: they belong to a pause, or to a timing that is replaced.
local function start_from_now(name)
  local settled = math.max(now, tonumber(schedule_field(name, 'settled') or 0))
  redis.call('HSET', schedule_key(name), 'settled', stamp(settled))
  redis.call('HDEL', schedule_key(name), 'held', 'retrying')
end

local function clear_schedule_error(name)
  redis.call('HDEL', schedule_key(name), 'error')
  redis.call('SREM', key('schedules:failing'), name)
end

-- The ids of the schedule's jobs that have not ended.
local function unfinished_runs(name)
  local unfinished = {}
  for _, id in ipairs(split(schedule_field(name, 'going') or '')) do
    local state = read_field(id, 'state')
    if state and not has_ended(id, state) then
      unfinished[#unfinished + 1] = id
    end
  end
  return unfinished
end
