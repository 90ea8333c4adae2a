-- Returns the record of each named schedule, which is empty if there is no such schedule.
-- uses: schedules

local without_template = ARGV[1] == 'brief' -- or "whole"
local FIRST_NAME = 2

local records = {}
for i = FIRST_NAME, #ARGV do
  records[#records + 1] = dump_schedule(ARGV[i], without_template)
end
return records
