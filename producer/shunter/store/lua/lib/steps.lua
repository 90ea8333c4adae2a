-- An attempt's steps: a part in which each is "\nNUMBER JSON", in rising order. Past its limit it loses its middle.
-- uses: job parts

local STEP_SEARCH_BYTES = 1024
local STEP_NUMBER_BYTES = 12 -- so that a number which begins in one window of a search also ends in it

local function steps_part(attempt)
  return 'steps:' .. attempt
end

-- The offset and the number of the first step that begins at `offset` or later. With none, the part's end.
local function step_from(part, offset)
  local size = redis.call('STRLEN', part)
  for start = offset, size - 1, STEP_SEARCH_BYTES do
    local window = redis.call('GETRANGE', part, start, start + STEP_SEARCH_BYTES + STEP_NUMBER_BYTES)
    local place, _, number = string.find(window, '\n(%d+) ')
    if place then
      return start + place - 1, tonumber(number)
    end
  end
  return size, math.huge
end

-- Keeps the first half of the limit and the latest quarter, which leaves room for many steps until the next time.
local function drop_middle_steps(part, limit_bytes)
  local size = redis.call('STRLEN', part)
  if size <= limit_bytes then
    return
  end
  local head_end = step_from(part, math.ceil(limit_bytes / 2))
  local tail_start = step_from(part, size - math.floor(limit_bytes / 4))
  if tail_start > head_end then
    local head = redis.call('GETRANGE', part, 0, head_end - 1)
    redis.call('SET', part, head .. redis.call('GETRANGE', part, tail_start, -1))
  end
end

-- Adds those of the steps that are new, so it is safe to repeat. With none, it still notes that the attempt has steps.
local function append_steps(id, attempt, steps, limit_bytes)
  local last_field = 'last_step:' .. attempt
  local last = tonumber(read_field(id, last_field) or 0)
  local new = {}
  for step, number in string.gmatch(steps, '(\n(%d+) [^\n]*)') do
    if tonumber(number) > last then
      new[#new + 1] = step
      last = tonumber(number)
    end
  end
  redis.call('HSET', key('job:' .. id), last_field, last)
  if #new > 0 then
    write_part(id, steps_part(attempt), 'at_end', table.concat(new), true)
    drop_middle_steps(part_key(id, steps_part(attempt)), limit_bytes)
  end
end
