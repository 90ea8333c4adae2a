-- An attempt's log. The first half of its limit keeps the head of the output, and the second half the tail.
-- uses: common steps

-- Appends what a script was given from ARGV[first] on: the limit in bytes, the steps ("-" if the attempt stores
-- none), then pairs of offset and entry.
local function append_log(id, attempt, first)
  local limit_bytes, steps = tonumber(ARGV[first]), ARGV[first + 1]
  if steps ~= '-' then
    append_steps(id, attempt, steps, limit_bytes)
  end
  if #ARGV <= first + 1 then
    return
  end
  local log = key('log:' .. id .. ':' .. attempt)
  for i = first + 2, #ARGV, 2 do
    local offset, entry = ARGV[i], ARGV[i + 1]
    redis.call('ZADD', log, offset, entry)
  end

  local half = math.floor(limit_bytes / 2)
  local head_entry, head_offset =
    unpack(redis.call('ZREVRANGEBYSCORE', log, '(' .. half, '-inf', 'WITHSCORES', 'LIMIT', 0, 1))
  local head_end = 0
  if head_entry then
    head_end = head_offset + #head_entry
  end
  local last_offset, last_entry = ARGV[#ARGV - 1], ARGV[#ARGV]
  local tail_bytes = limit_bytes - head_end
  local tail_start = last_offset + #last_entry - tail_bytes
  if tail_start > head_end then
    redis.call('ZREMRANGEBYSCORE', log, half, '(' .. digits(tail_start))
  end
end
