-- Replaces a checkpoint, or adds to it, in one step. Only the lease's holder can.
-- Returns "ok", "refused", or "diverged" if the stored session does not end where the new bytes begin.
-- uses: job parts

local id = ARGV[1] -- the job's id
local token = ARGV[2] -- the caller's lease token
local name = ARGV[3] -- what the names of the checkpoint's parts start with
local manifest = ARGV[4]
local offset = tonumber(ARGV[5]) -- how many bytes of the stored session come before these; with 0 they replace it
local session = ARGV[6]
local files = ARGV[7] -- "" if they have not changed

if read_field(id, 'lease') ~= token then
  return 'refused'
end
if offset > 0 and redis.call('STRLEN', part_key(id, name .. ':session')) ~= offset then
  return 'diverged'
end
write_part(id, name .. ':session', 'at_end', session, offset > 0)
if files ~= '' then
  write_part(id, name .. ':files', 'at_end', files, false)
end
write_part(id, name, 'at_end', manifest, false)
return 'ok'
