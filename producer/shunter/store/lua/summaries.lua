-- Reads jobs without their bulk. Returns a record for each job that exists, in which `prompt` is only its start and
-- `spec` has only the wanted keys.
-- uses: job parts

local wanted_fields = split(ARGV[1]) -- the small fields of the hash
local wanted_keys = split(ARGV[2]) -- the keys of the spec
local FIRST_ID = 3 -- from here on: the jobs' whole ids

local PROMPT_BYTES = 800

local function start_of(prompt)
  local first = string.find(prompt, '%S') or 1
  local last = first + PROMPT_BYTES
  while last < #prompt and string.byte(prompt, last + 1) >= 128 and string.byte(prompt, last + 1) < 192 do
    last = last + 1 -- never cut inside a character
  end
  return string.sub(prompt, first, last)
end

local function trimmed(spec)
  if #spec <= SMALL_BYTES then
    return spec
  end
  local readable, whole = pcall(cjson.decode, spec)
  if not readable then
    return spec -- Python reads some JSON that Lua does not
  end
  local kept = { id = '' } -- so that it is written as an object even with nothing else
  for _, name in ipairs(wanted_keys) do
    local value = whole[name]
    if type(value) ~= 'table' or next(value) then -- Lua cannot tell an empty list from an empty object
      kept[name] = value
    end
  end
  return cjson.encode(kept)
end

local function summary(id)
  local record = { 'prompt', start_of(read_field(id, 'prompt')), 'spec', trimmed(read_field(id, 'spec')) }
  local function add(name)
    local value = read_field(id, name)
    if value then
      record[#record + 1] = name
      record[#record + 1] = value
    end
  end
  for _, name in ipairs(wanted_fields) do
    add(name)
  end
  add('attempt:' .. read_field(id, 'attempts'))
  for _, name in ipairs(fields_under(id, 'archived:')) do
    if not string.find(name, '^part:') then
      add('archived:' .. name)
    end
  end
  return record
end

local records = {}
for i = FIRST_ID, #ARGV do
  if job_exists(ARGV[i]) then
    records[#records + 1] = summary(ARGV[i])
  end
end
return records
