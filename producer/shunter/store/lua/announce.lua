-- Publishes a worker and its backends' limits. ARGV: its name, what it publishes, for how many seconds that holds,
-- "1" if producers may rely on it when no worker is alive, then pairs of backend and limit ("" for none).

local name, published, seconds, lasting = unpack(ARGV)
even_when_full()
redis.call('SET', key('format'), FORMAT)
redis.call('HSET', key('workers'), name, published)
redis.call('ZADD', key('alive'), stamp(now + seconds), name)
if lasting == '1' then
  redis.call('SET', key('catalog'), published)
end
for _, gone in ipairs(due_in('alive', now, 100)) do
  redis.call('HDEL', key('workers'), gone)
  redis.call('ZREM', key('alive'), gone)
end

-- The lowest limit among the live workers holds, so one that sets none cannot lift another's.
for i = 5, #ARGV, 2 do
  local backend, wanted = key('backend:' .. ARGV[i]), tonumber(ARGV[i + 1])
  local limit, setter = unpack(redis.call('HMGET', backend, 'limit', 'limit_by'))
  local standing = setter and setter ~= name and redis.call('ZSCORE', key('alive'), setter)
  if wanted and (not standing or wanted < tonumber(limit)) then
    redis.call('HSET', backend, 'limit', wanted, 'limit_by', name)
  elseif not wanted and not standing then
    redis.call('HDEL', backend, 'limit', 'limit_by')
  end
end
