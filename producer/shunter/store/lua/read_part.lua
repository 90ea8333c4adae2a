-- Finds one of a job's parts. Returns {"redis", its bytes}, {"archive", its reference} or {"", ""}.
-- uses: job parts

local id = ARGV[1] -- the job's id
local name = ARGV[2] -- the part's name
local offset = ARGV[3] -- how many of its bytes to leave out

local reference = read_field(id, 'archived:part:' .. name)
if reference then
  return { 'archive', reference }
end
if read_field(id, 'part:' .. name) then
  return { 'redis', redis.call('GETRANGE', part_key(id, name), offset, -1) }
end
return { '', '' }
