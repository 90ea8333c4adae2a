-- Pauses or resumes a schedule, unless it already is so. Returns its record, or nil if there is no such schedule.
-- uses: schedules

local name = ARGV[1] -- the schedule's name
local by = ARGV[2] -- who pauses it, or "" to resume it

if not schedule_field(name, 'name') then
  return nil
end
even_when_full()
local paused = schedule_field(name, 'paused')
if by ~= '' and not paused then
  redis.call('HSET', schedule_key(name), 'paused', by)
  clear_schedule_error(name)
  look_at_schedule(name, nil)
elseif by == '' and paused then
  redis.call('HDEL', schedule_key(name), 'paused')
  start_from_now(name)
  look_at_schedule(name, now)
end
return dump_schedule(name)
