-- Finds the days that have usage. Returns today, then each such day, oldest first, with how many fields it holds.
-- uses: spending

local prefix = ARGV[1] -- "" for the fleet, or "tenant:NAME:"
local since_day = tonumber(ARGV[2]) -- the first day that is wanted

local function day_of_period(place)
  local period = redis.call('ZRANGE', key('periods'), place, place)[1]
  if not period then
    return spending.today
  end
  return math.floor((redis.call('ZSCORE', key('periods'), period) - 1) / spending.DAY_SECONDS)
end

-- `periods` also lists each tenant's hours, so it is quicker to try every day than to read it.
local oldest = math.min(day_of_period(0), spending.today - spending.KEPT_DAYS)
local newest = math.max(day_of_period(-1), spending.today)
local reply = { spending.today }
for day = math.max(since_day, oldest), newest do
  local fields = redis.call('HLEN', key(prefix .. 'usage:' .. day))
  if fields > 0 then
    reply[#reply + 1] = { day, fields + redis.call('HLEN', key(prefix .. 'breakdown:' .. day)) }
  end
end
return reply
