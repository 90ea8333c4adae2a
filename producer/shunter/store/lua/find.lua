-- Finds the jobs that carry every given label, newest first, by walking the smallest of their indexes.
-- Returns where to go on ("" at the end) and the ids. One call does bounded work, so it may return too few.

local wanted = tonumber(ARGV[1]) -- how many
local newest = ARGV[2] -- the latest creation time, as a ZRANGE bound
local oldest = ARGV[3] -- the earliest, likewise
local FIRST_LABEL = 4 -- from here on: the labels

local ROWS_PER_READ = 100
local MOST_READS = 20

local indexes = {}
for i = FIRST_LABEL, #ARGV do
  local index = key('index:' .. ARGV[i])
  indexes[#indexes + 1] = { name = index, size = redis.call('ZCARD', index) }
end
table.sort(indexes, function(a, b) return a.size < b.size end)
local smallest = indexes[1].name

local function in_the_others(id)
  for i = 2, #indexes do
    if not redis.call('ZSCORE', indexes[i].name, id) then
      return false
    end
  end
  return true
end

local ids = {}
local last_found, last_seen -- creation times
for _ = 1, MOST_READS do
  local rows = redis.call('ZREVRANGEBYSCORE', smallest, newest, oldest, 'WITHSCORES', 'LIMIT', 0, ROWS_PER_READ)
  for i = 1, #rows, 2 do
    local id = rows[i]
    last_seen = digits(tonumber(rows[i + 1]))
    if in_the_others(id) then
      if #ids == wanted then -- only a match beyond the page shows that there is a next one
        return { last_found, ids }
      end
      ids[#ids + 1] = id
      last_found = last_seen
    end
  end
  if #rows < 2 * ROWS_PER_READ then
    return { '', ids }
  end
  newest = '(' .. last_seen
end
return { last_seen, ids }
