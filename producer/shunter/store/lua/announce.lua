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
for i = 5, #ARGV, 2 do
  if ARGV[i + 1] == '' then
    redis.call('HDEL', key('backend:' .. ARGV[i]), 'limit')
  else
    redis.call('HSET', key('backend:' .. ARGV[i]), 'limit', ARGV[i + 1])
  end
end
for _, gone in ipairs(due_in('alive', now, 100)) do
  redis.call('HDEL', key('workers'), gone)
  redis.call('ZREM', key('alive'), gone)
end
