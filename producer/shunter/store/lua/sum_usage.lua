-- Sums some days' counters (see counters.py), so that only the sums leave Redis.
-- Returns a JSON array for each group: its values of the dimensions, joined by "|", then each measure or false.

local prefix = ARGV[1] -- "" for the fleet, or "tenant:NAME:"
local dimensions = split(ARGV[2]) -- any of day, backend, role, tenant and repo; or of day, backend and tag
local measures = split(ARGV[3]) -- what to sum
local days = split(ARGV[4])

local SHARED_MEASURES = { 'attempts', 'input_tokens', 'output_tokens', 'cost_usd' } -- those that every release counts
local ROUNDING_USD = 1e-9

local sums = {}

local function add_to(totals, name, amounts)
  local total = totals[name] or {}
  totals[name] = total
  for measure, amount in pairs(amounts) do
    total[measure] = (total[measure] or 0) + (tonumber(amount) or 0)
  end
end

local function count(place, amounts)
  local values = {}
  for i, dimension in ipairs(dimensions) do
    values[i] = place[dimension] or ''
  end
  add_to(sums, table.concat(values, '|'), amounts)
end

-- Calls `visit` with the measure, backend, tag and amount of each field of the day's usage.
local function each_usage(day, visit)
  local fields = redis.call('HGETALL', key(prefix .. 'usage:' .. day))
  for i = 1, #fields, 2 do
    local measure, backend, tag = string.match(fields[i], '^([^|]*)|([^|]*)|(.*)$')
    if measure then
      visit(measure, backend, tag, fields[i + 1])
    end
  end
end

local function count_tags(day)
  each_usage(day, function(measure, backend, tag, amount)
    if tag ~= '' then
      count({ day = day, backend = backend, tag = tag }, { [measure] = amount })
    end
  end)
end

-- What a backend's total holds beyond its breakdown. Release 7963fd4 counted that, and wrote no breakdown.
local function remainder(total, broken_down)
  local rest = {}
  for _, measure in ipairs(SHARED_MEASURES) do
    rest[measure] = total[measure] and total[measure] - (broken_down[measure] or 0)
  end
  if not rest.cost_usd or (broken_down.cost_usd and rest.cost_usd < ROUNDING_USD) then
    rest.cost_usd = nil
    rest.unpriced_attempts = rest.attempts
  end
  return rest
end

local function count_breakdown(day)
  local totals, broken_down = {}, {}
  local fields = redis.call('HGETALL', key(prefix .. 'breakdown:' .. day))
  for i = 1, #fields, 2 do
    local backend, role, tenant, repo = string.match(fields[i], '^([^|]*)|([^|]*)|([^|]*)|(.*)$')
    if backend then
      local amounts = cjson.decode(fields[i + 1])
      count({ day = day, backend = backend, role = role, tenant = tenant, repo = repo }, amounts)
      add_to(broken_down, backend, amounts)
    end
  end
  each_usage(day, function(measure, backend, tag, amount)
    if tag == '' then
      add_to(totals, backend, { [measure] = amount })
    end
  end)
  for backend, total in pairs(totals) do
    local rest = remainder(total, broken_down[backend] or {})
    if (rest.attempts or 0) > 0 then
      -- No name holds a star, so it marks what is not known.
      count({ day = day, backend = backend, role = '*', tenant = '*', repo = '*' }, rest)
    end
  end
end

for _, day in ipairs(days) do
  if dimensions[#dimensions] == 'tag' then
    count_tags(day)
  else
    count_breakdown(day)
  end
end

local reply = {}
for group, total in pairs(sums) do
  local row = { group }
  for i, measure in ipairs(measures) do
    row[i + 1] = total[measure] or false
  end
  reply[#reply + 1] = cjson.encode(row)
end
return reply
