-- What each of some jobs' attempts have spent, a running one's so far. Returns for each its tokens, its cost or "",
-- and 1 if some of its tokens have no cost.
-- uses: job

-- ARGV: the jobs' whole ids

-- An outcome may hold a large patch, so only its usage is decoded. Inside a JSON string, these quotes would be escaped.
local function usage_in(stored)
  local _, key_end = string.find(stored or '', '"usage":', 1, true)
  local usage = key_end and string.match(stored, '^%s*(%b{})', key_end + 1)
  return usage and cjson.decode(usage) or {}
end

local reply = {}
for i, id in ipairs(ARGV) do
  local tokens, cost, unpriced = 0, nil, 0
  for number = 1, tonumber(read_field(id, 'attempts') or 0) do
    local usage = usage_in(read_field(id, 'outcome:' .. number) or read_field(id, 'progress:' .. number))
    local used = (usage.input_tokens or 0) + (usage.output_tokens or 0)
    tokens = tokens + used
    if type(usage.cost_usd) == 'number' then
      cost = (cost or 0) + usage.cost_usd
    elseif used > 0 then
      unpriced = 1
    end
  end
  reply[i] = { tokens, cost and tostring(cost) or '', unpriced }
end
return reply
