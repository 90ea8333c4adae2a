-- Carries out a worker's plan for a schedule: stores the due tick's job and moves past that tick, both or neither.
-- Returns what became of the tick: "fired", "skipped", "held", "failed", "none" if none was due, or "void" if the
-- schedule has changed since it was claimed.
-- uses: schedules schedule_runs

local name = ARGV[1] -- the schedule's name
local version = ARGV[2] -- its version when it was claimed
local plan = cjson.decode(ARGV[3]) -- a `Plan`, and an `error` if the job could not be made
local JOB = 4 -- from here on, the job, if there is one, as `submit_jobs` takes it

local RETRY_SECONDS = 2

local record = schedule_key(name)

local function choose_outcome()
  local overlap = cjson.decode(schedule_field(name, 'rules')).overlap
  if plan.due_tick and overlap ~= 'allow' and #unfinished_runs(name) > 0 then
    if overlap == 'wait' then
      return 'held'
    end
    return 'skipped'
  elseif plan.error then
    return 'failed'
  elseif plan.due_tick then
    return 'fired'
  end
  return 'none'
end

local function count_skipped(cause, count, latest)
  redis.call('HINCRBY', record, 'skipped:' .. cause, count)
  redis.call('HSET', record, 'skipped:latest', latest)
end

local function cause_of_lateness()
  if schedule_field(name, 'held') then
    return 'overlap'
  elseif schedule_field(name, 'retrying') then
    return 'failed'
  end
  return 'missed'
end

local function note_error()
  local earlier = cjson.decode(schedule_field(name, 'error') or '{}')
  plan.error.since = earlier.since or stamp(now)
  redis.call('HSET', record, 'error', cjson.encode(plan.error), 'retrying', 1)
  redis.call('SADD', key('schedules:failing'), name)
end

if schedule_field(name, 'version') ~= version then
  return 'void'
end
local outcome = choose_outcome()
if outcome == 'fired' then
  store_run(name, JOB, plan.due_tick) -- it comes first, so that a full Redis refuses the whole script
else
  even_when_full()
end

if plan.dropped > 0 then
  count_skipped(cause_of_lateness(), plan.dropped, plan.settled)
end
redis.call('HDEL', record, 'held', 'retrying')

local settled = plan.settled
local look_at = tonumber(plan.next_tick or '')
if outcome == 'fired' then
  settled = plan.due_tick
elseif outcome == 'skipped' then
  settled = plan.due_tick
  count_skipped('overlap', 1, plan.due_tick)
elseif outcome == 'held' then
  redis.call('HSET', record, 'held', 1)
  look_at = now
elseif outcome == 'failed' then
  note_error()
  look_at = now + RETRY_SECONDS
end
redis.call('HSET', record, 'settled', settled)
look_at_schedule(name, look_at)
return outcome
