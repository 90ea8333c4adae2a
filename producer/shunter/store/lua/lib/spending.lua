-- The counters of each day's spending. counters.py describes their fields.
-- uses: ownership

local spending = { DAY_SECONDS = 86400, KEPT_DAYS = 90 } -- they are kept that long even if jobs are not
spending.today = math.floor(now / spending.DAY_SECONDS)

-- Adds to today's breakdown. `additions` holds the amounts of each of its fields, by measure.
function spending.break_down(job, additions)
  for _, breakdown in ipairs(figure_keys(job, 'breakdown:' .. spending.today)) do
    for field, amounts in pairs(additions) do
      local totals = cjson.decode(redis.call('HGET', breakdown, field) or '{}')
      for measure, amount in pairs(amounts) do
        totals[measure] = (totals[measure] or 0) + amount
      end
      if redis.call('HSET', breakdown, field, cjson.encode(totals)) == 1 then
        redis.call('ZADD', key('periods'), (spending.today + 1) * spending.DAY_SECONDS, breakdown)
      end
    end
  end
end

-- For how many more seconds a key of `periods` is kept once it is past the jobs' retention.
function spending.seconds_left(period)
  local day = string.match(period, ':usage:(%d+)$') or string.match(period, ':breakdown:(%d+)$')
  if not day then
    return 0
  end
  return math.floor((day + 1 + spending.KEPT_DAYS) * spending.DAY_SECONDS - now)
end
