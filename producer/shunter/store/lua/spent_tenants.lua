-- Returns the name of each tenant that has reached a daily limit, with that limit in words.
-- uses: gates/tenant

local reply = {}
for _, tenant in ipairs(redis.call('HKEYS', key('tenants'))) do
  local limit = tenant_gate.reached_daily_limit(tenant)
  if limit then
    reply[#reply + 1] = tenant
    reply[#reply + 1] = limit
  end
end
return reply
