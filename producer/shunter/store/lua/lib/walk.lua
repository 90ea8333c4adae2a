-- Going through a sorted set in bounded steps, while others change it.
-- uses: common

-- About `count` members whose scores are above `after`, and the score to go on from. Equal scores are never parted.
local function members_after(name, after, count)
  local rows = redis.call('ZRANGEBYSCORE', key(name), '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, count)
  if #rows == 0 then
    return {}, after
  end
  local last = string.format('%.17g', tonumber(rows[#rows]))
  return redis.call('ZRANGEBYSCORE', key(name), '(' .. after, last), last
end
