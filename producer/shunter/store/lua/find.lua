-- Finds the jobs that carry every given label, newest first, by walking the smallest of their indexes.
-- ARGV: how many, the newest and oldest creation times (as ZRANGE bounds), then the labels.
-- Returns where to go on ("" at the end) and the ids. One call does bounded work, so it may return too few.

local STEP, MOST = 100, 2000

local wanted, newest, oldest = tonumber(ARGV[1]), ARGV[2], ARGV[3]
local indexes = {}
for i = 4, #ARGV do
  local index = key('index:' .. ARGV[i])
  indexes[#indexes + 1] = { name = index, size = redis.call('ZCARD', index) }
end
table.sort(indexes, function(a, b) return a.size < b.size end)

local function in_the_others(id)
  for i = 2, #indexes do
    if not redis.call('ZSCORE', indexes[i].name, id) then
      return false
    end
  end
  return true
end

local ids, last_found = {}, nil
for _ = 1, MOST / STEP do
  local rows = redis.call('ZREVRANGEBYSCORE', indexes[1].name, newest, oldest, 'WITHSCORES', 'LIMIT', 0, STEP)
  for i = 1, #rows, 2 do
    local created = string.format('%.0f', tonumber(rows[i + 1]))
    if in_the_others(rows[i]) then
      if #ids == wanted then
        return { last_found, ids }
      end
      ids[#ids + 1], last_found = rows[i], created
    end
    newest = '(' .. created
  end
  if #rows < 2 * STEP then
    return { '', ids }
  end
end
return { string.sub(newest, 2), ids }
