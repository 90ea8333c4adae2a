-- Removes a schedule. Returns the record that it had, which is empty if there was none.
-- uses: schedules

local name = ARGV[1] -- the schedule's name

even_when_full()
local record = dump_schedule(name)
assign_schedule(name, nil)
redis.call('UNLINK', schedule_key(name))
redis.call('ZREM', key('schedules'), name)
redis.call('ZREM', key('schedules:due'), name)
redis.call('SREM', key('schedules:failing'), name)
return record
