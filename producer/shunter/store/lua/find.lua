-- Finds the jobs that carry every given label and meet the conditions, newest first, by walking the smallest index.
-- Returns where to go on ("" at the end), the ids, how many matched, how many were searched for words, and how many of
-- those did not match and could be searched only in part. One call does bounded work, so it may return too few.
-- uses: job words

local wanted = tonumber(ARGV[1]) -- how many; 0 only counts them
local newest = ARGV[2] -- the latest creation time, as a ZRANGE bound
local oldest = ARGV[3] -- the earliest, likewise
local conditions = cjson.decode(ARGV[4]) -- any of `without`, `ended_since` and `search` (see index.py)
local FIRST_LABEL = 5 -- from here on: the labels

local ROWS_PER_READ = 100
local MOST_READS = 20
local BYTES_PER_JOB = 1000 -- reading a job at all takes about as long as searching this much text
local bytes_left = 1e6

local indexes = {}
for i = FIRST_LABEL, #ARGV do
  local index = key('index:' .. ARGV[i])
  indexes[#indexes + 1] = { name = index, size = redis.call('ZCARD', index) }
end
table.sort(indexes, function(a, b) return a.size < b.size end)
local smallest = indexes[1].name

local ids, count, searched, partly_searched = {}, 0, 0, 0

local function reply(go_on_from)
  return { go_on_from, ids, count, searched, partly_searched }
end

local function is_listed_as_wanted(id)
  for i = 2, #indexes do
    if not redis.call('ZSCORE', indexes[i].name, id) then
      return false
    end
  end
  for _, name in ipairs(conditions.without or {}) do
    if redis.call('ZSCORE', key('index:' .. name), id) then
      return false
    end
  end
  return true
end

local function matches(id)
  if not is_listed_as_wanted(id) then
    return false
  end
  if conditions.ended_since and tonumber(read_field(id, 'ended') or -1) < conditions.ended_since then
    return false
  end
  if not conditions.search then
    return true
  end
  local text, in_part = searchable_text(id)
  searched = searched + 1
  bytes_left = bytes_left - #text - BYTES_PER_JOB
  local found = has_words(id, text, conditions.search)
  if in_part and not found then
    partly_searched = partly_searched + 1
  end
  return found
end

if wanted == 0 and #indexes == 1 and not next(conditions) then
  count = redis.call('ZCOUNT', smallest, oldest, newest)
  return reply('')
end

local last_found, last_seen -- creation times
for _ = 1, MOST_READS do
  local rows = redis.call('ZREVRANGEBYSCORE', smallest, newest, oldest, 'WITHSCORES', 'LIMIT', 0, ROWS_PER_READ)
  for i = 1, #rows, 2 do
    if bytes_left <= 0 then
      return reply(digits(last_seen))
    end
    last_seen = tonumber(rows[i + 1])
    if matches(rows[i]) then
      if wanted > 0 and count == wanted then -- only a match beyond the page shows that there is a next one
        return reply(digits(last_found))
      elseif wanted > 0 then
        ids[#ids + 1] = rows[i]
      end
      count = count + 1
      last_found = last_seen
    end
  end
  if #rows < 2 * ROWS_PER_READ then
    return reply('')
  end
  newest = '(' .. digits(last_seen)
end
return reply(digits(last_seen))
