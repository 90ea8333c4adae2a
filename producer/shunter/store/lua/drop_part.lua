-- Removes one of a job's parts, if it has it.
-- uses: job parts

local id = ARGV[1] -- the job's id
local name = ARGV[2] -- the part's name

even_when_full()
if job_exists(id) then
  drop_part(id, name)
end
