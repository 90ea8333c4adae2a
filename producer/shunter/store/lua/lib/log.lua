-- Appends ARGV[first...] to an attempt's log: the limit in bytes, then pairs of offset and entry.
-- The first half of the limit keeps the head of the output, and the second half its tail.
local function append_log(id, attempt, first)
  if #ARGV <= first then
    return
  end
  local log = key('log:' .. id .. ':' .. attempt)
  local half = math.floor(ARGV[first] / 2)
  for i = first + 1, #ARGV, 2 do
    redis.call('ZADD', log, ARGV[i], ARGV[i + 1])
  end
  local last_head = redis.call('ZREVRANGEBYSCORE', log, '(' .. half, '-inf', 'WITHSCORES', 'LIMIT', 0, 1)
  local head_end = last_head[1] and (last_head[2] + #last_head[1]) or 0
  local tail_start = ARGV[#ARGV - 1] + #ARGV[#ARGV] - (ARGV[first] - head_end)
  if tail_start > head_end then
    redis.call('ZREMRANGEBYSCORE', log, half, '(' .. string.format('%.0f', tail_start))
  end
end
