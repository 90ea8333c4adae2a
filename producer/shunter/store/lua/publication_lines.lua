-- Returns each line of the outbox that has a publication due, followed by how many seconds overdue that is.

local due = {}
for _, line in ipairs(redis.call('SMEMBERS', key('outboxes'))) do
  local first_at = redis.call('ZRANGE', key(line), 0, 0, 'WITHSCORES')[2]
  if not first_at then
    redis.call('SREM', key('outboxes'), line)
  elseif tonumber(first_at) <= now then
    due[#due + 1] = line
    due[#due + 1] = stamp(now - first_at)
  end
end
return due
