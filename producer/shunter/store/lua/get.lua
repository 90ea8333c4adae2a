-- Finds one job. Returns {"ok", record}, less any fields that the caller has, or {"ids", id, ...} if none or several match.
-- uses: job

local prefix = ARGV[1] -- the job's id, or the start of it
local FIRST_KNOWN = 2 -- from here on: the large fields that the caller has already

local function record_of(id)
  if #ARGV < FIRST_KNOWN then
    return dump(id)
  end
  local known = {}
  for i = FIRST_KNOWN, #ARGV do
    known[ARGV[i]] = true
  end
  local record = {}
  for _, field in ipairs(redis.call('HKEYS', key('job:' .. id))) do
    if not known[field] then
      record[#record + 1] = field
      record[#record + 1] = read_field(id, field)
    end
  end
  return record
end

local ids = { prefix }
if not job_exists(prefix) then
  -- "~" sorts after every hexadecimal digit.
  ids = redis.call('ZRANGEBYLEX', key('ids'), '[' .. prefix, '(' .. prefix .. '~', 'LIMIT', 0, 5)
end
if #ids == 1 then
  return { 'ok', record_of(ids[1]) }
end
return { 'ids', unpack(ids) }
