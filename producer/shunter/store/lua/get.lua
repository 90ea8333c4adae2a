-- Finds one job. Returns {"ok", record}, or {"ids", id, ...} if none or several match.
-- uses: job

local prefix = ARGV[1] -- the job's id, or the start of it

local ids = { prefix }
if not job_exists(prefix) then
  -- "~" sorts after every hexadecimal digit.
  ids = redis.call('ZRANGEBYLEX', key('ids'), '[' .. prefix, '(' .. prefix .. '~', 'LIMIT', 0, 5)
end
if #ids == 1 then
  return { 'ok', dump(ids[1]) }
end
return { 'ids', unpack(ids) }
