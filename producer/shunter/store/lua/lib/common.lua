-- The clock and small helpers. The loader puts this library before every script.
-- uses: keys access

-- Redis's clock is the only one that leases and waits are measured on.
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

-- A time as it is stored. Left to itself, Lua would keep only 14 digits.
local function stamp(seconds)
  return string.format('%.6f', seconds)
end

-- A large whole number in full, where Lua would write an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

-- The non-empty parts of a list that is joined by `separator` (a comma by default). An absent list has none.
local function split(text, separator)
  local parts = {}
  for part in string.gmatch(text or '', '[^' .. (separator or ',') .. ']+') do
    parts[#parts + 1] = part
  end
  return parts
end

-- Up to `limit` members of a sorted set whose time is not after `moment`, earliest first.
local function due_in(name, moment, limit)
  return redis.call('ZRANGEBYSCORE', key(name), '-inf', stamp(moment), 'LIMIT', 0, limit)
end

-- A full Redis refuses a script only at its first write, and never refuses DEL. Scripts that carry an accepted job
-- to its end, or free memory, call this first. Those that add work call only `require_access`, and are refused whole.
local function even_when_full()
  require_access()
  redis.call('DEL', key('nothing'))
end
