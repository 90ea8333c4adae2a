-- Reads a page of an attempt's steps, or of its log if it stores no steps.
-- Returns "steps" or "log", the reference if that is in the archive (or ""), and otherwise a list of what follows.
-- uses: job parts steps

local id = ARGV[1] -- the job's id
local attempt = ARGV[2] -- the attempt's number
local after = tonumber(ARGV[3]) -- the number of a step, or an offset in the log

local PAGE_BYTES = 64 * 1024
local PAGE_ENTRIES = 16

local function page_of_steps(part)
  local low, high = 0, redis.call('STRLEN', part)
  while low < high do
    local middle = math.floor((low + high) / 2)
    local start, number = step_from(part, middle)
    if number <= after then
      low = start + 1
    else
      high = middle
    end
  end
  local first = step_from(part, low)
  local beyond = step_from(part, first + PAGE_BYTES)
  return split(redis.call('GETRANGE', part, first, beyond - 1), '\n')
end

-- It begins with the entry that holds the offset.
local function page_of_log(log)
  local holder = redis.call('ZREVRANGEBYSCORE', log, after, '-inf', 'WITHSCORES', 'LIMIT', 0, 1)
  return redis.call('ZRANGEBYSCORE', log, holder[2] or after, '+inf', 'LIMIT', 0, PAGE_ENTRIES)
end

if read_field(id, 'last_step:' .. attempt) then
  local name = steps_part(attempt)
  return { 'steps', read_field(id, 'archived:part:' .. name) or '', page_of_steps(part_key(id, name)) }
end
return { 'log', read_field(id, 'archived:log:' .. attempt) or '', page_of_log(key('log:' .. id .. ':' .. attempt)) }
