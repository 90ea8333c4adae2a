-- Takes a few schedules whose moment has come. It takes no arguments.
-- Returns the time, whether more may be due (1 or 0), and their records.
-- uses: schedules

local MOST_SCHEDULES = 20
local MOST_BYTES = 4000000 -- a template may be megabytes
-- If this worker dies now, another must still be able to fire the tick within a second of it.
local CLAIM_SECONDS = 0.4

local due = due_in('schedules:due', now, MOST_SCHEDULES)
local reply = { stamp(now), 0 }
if #due == 0 then
  return reply
end
if #due == MOST_SCHEDULES then
  reply[2] = 1
end

-- A held tick needs no worker until the run before it has ended.
local function is_still_held(name)
  local waits = schedule_field(name, 'held') and cjson.decode(schedule_field(name, 'rules')).overlap == 'wait'
  return waits and #unfinished_runs(name) > 0
end

even_when_full()
local bytes = 0
for _, name in ipairs(due) do
  if bytes > MOST_BYTES then
    reply[2] = 1
    break
  end
  if schedule_field(name, 'name') then
    redis.call('ZADD', key('schedules:due'), stamp(now + CLAIM_SECONDS), name)
    if not is_still_held(name) then
      bytes = bytes + redis.call('HSTRLEN', schedule_key(name), 'template')
      reply[#reply + 1] = dump_schedule(name)
    end
  else -- someone deleted the record by hand
    redis.call('ZREM', key('schedules:due'), name)
  end
end
return reply
