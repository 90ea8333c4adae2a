-- Stores a schedule, or changes the one of that name. Only a new timing moves its ticks, and nothing unpauses it.
-- Returns its record, or nil if there are too many schedules. One that is another tenant's is returned unchanged.
-- uses: schedules

local name, timing, rules, template, preview = unpack(ARGV, 1, 5) -- see schedules.lua
local most_schedules = tonumber(ARGV[6])
local tenant = ARGV[7] ~= '' and ARGV[7] or nil -- that of its jobs

local record = schedule_key(name)
local old_timing, old_rules, old_template = unpack(redis.call('HMGET', record, 'timing', 'rules', 'template'))
if timing == old_timing and rules == old_rules and template == old_template then
  return dump_schedule(name)
end
local owner = schedule_field(name, 'tenant')
if owner and owner ~= tenant then
  return dump_schedule(name)
end
if not old_timing and redis.call('ZCARD', key('schedules')) >= most_schedules then
  return nil
end

require_access()
redis.call('HSET', record, 'name', name, 'timing', timing, 'rules', rules, 'template', template, 'preview', preview)
redis.call('HSETNX', record, 'created', stamp(now))
redis.call('ZADD', key('schedules'), 0, name)
assign_schedule(name, tenant)
if not stored_format then
  redis.call('SET', key('format'), FORMAT)
end
if timing ~= old_timing then
  redis.call('HSET', record, 'start', stamp(now))
  start_from_now(name)
end
clear_schedule_error(name)
if not schedule_field(name, 'paused') then
  look_at_schedule(name, now)
end
return dump_schedule(name)
