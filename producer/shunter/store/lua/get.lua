-- Finds a job by its id or the start of it. Returns {"ok", record}, or {"ids", id, ...} with none or several.
-- uses: job

local ids = { ARGV[1] }
if redis.call('EXISTS', key('job:' .. ARGV[1])) == 0 then
  ids = redis.call('ZRANGEBYLEX', key('ids'), '[' .. ARGV[1], '(' .. ARGV[1] .. '~', 'LIMIT', 0, 5)
end
if #ids == 1 then
  return { 'ok', dump(ids[1]) }
end
return { 'ids', unpack(ids) }
