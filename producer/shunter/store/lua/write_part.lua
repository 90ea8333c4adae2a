-- Writes one of a job's parts. Returns "ok", "refused" or "archived".
-- uses: job parts

local id = ARGV[1] -- the job's id
local token = ARGV[2] -- the caller's lease token, or "" if it needs none
local name = ARGV[3] -- the part's name
local moves = ARGV[4] -- when it leaves Redis
local append = ARGV[5] == '1' -- whether to add to its end
local data = ARGV[6]

if not job_exists(id) or (token ~= '' and read_field(id, 'lease') ~= token) then
  return 'refused'
end
if append and read_field(id, 'archived:part:' .. name) then
  return 'archived'
end
even_when_full()
write_part(id, name, moves, data, append)
return 'ok'
