-- Counts a batch's jobs by state. Returns the batch's hash, whether any job is unfinished or on its way, and the
-- states, each followed by its count.
-- Jobs that were stored together are neighbours in every index, so most are counted by range, without being read.
-- uses: job

local id = ARGV[1] -- the batch's id

local FEW = 32 -- up to this many jobs, reading each costs no more than halving the range again
local members = key('index:batch:' .. id)
local record = key('batch:' .. id)
local counts = {}
local is_unfinished = tonumber(redis.call('HGET', record, 'filling_until') or 0) > now

local function add(state, count, ended)
  counts[state] = (counts[state] or 0) + count
  if count > 0 and not ended then
    is_unfinished = true
  end
end

local function created_at(rank)
  return digits(tonumber(redis.call('ZRANGE', members, rank, rank, 'WITHSCORES')[2]))
end

-- Counts nothing, and returns false, if another job stands among these or one is in a later release's state.
local function count_by_range(first, last)
  local size, oldest, newest = last - first + 1, created_at(first), created_at(last)
  if redis.call('ZCOUNT', key('index:all'), oldest, newest) ~= size then
    return false
  end
  local found, known = {}, 0
  for _, states in ipairs({ ENDED, UNFINISHED }) do
    for state in pairs(states) do
      found[state] = redis.call('ZCOUNT', key('index:state:' .. state), oldest, newest)
      known = known + found[state]
    end
  end
  if known ~= size then
    return false
  end
  for state, count in pairs(found) do
    add(state, count, ENDED[state])
  end
  return true
end

local function count_ranks(first, last)
  if last - first < FEW then
    for _, job_id in ipairs(redis.call('ZRANGE', members, first, last)) do
      local state = read_field(job_id, 'state')
      if state then
        add(state, 1, has_ended(job_id, state))
      end
    end
  elseif not count_by_range(first, last) then
    local middle = math.floor((first + last) / 2)
    count_ranks(first, middle)
    count_ranks(middle + 1, last)
  end
end

count_ranks(0, redis.call('ZCARD', members) - 1)
local reply = {}
for state, count in pairs(counts) do
  reply[#reply + 1] = state
  reply[#reply + 1] = count
end
return { redis.call('HGETALL', record), is_unfinished, reply }
