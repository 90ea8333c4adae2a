-- Publishes a worker and its backends' limits, and forgets the workers that are gone.

local worker = ARGV[1] -- its name
local published = ARGV[2] -- its WorkerInfo, as JSON
local alive_seconds = ARGV[3] -- for how long that holds
local lasting = ARGV[4] == '1' -- whether producers may rely on it when no worker is alive
local FIRST_LIMIT = 5 -- from here on: pairs of backend and limit ("" for none)

-- The lowest limit among the live workers holds, so one that sets none cannot lift another's.
local function set_limit(name, wanted)
  local backend = key('backend:' .. name)
  local limit, setter = unpack(redis.call('HMGET', backend, 'limit', 'limit_by'))
  local set_by_another = setter and setter ~= worker and redis.call('ZSCORE', key('alive'), setter)
  if wanted and (not set_by_another or wanted < tonumber(limit)) then
    redis.call('HSET', backend, 'limit', wanted, 'limit_by', worker)
  elseif not wanted and not set_by_another then
    redis.call('HDEL', backend, 'limit', 'limit_by')
  end
end

even_when_full()
redis.call('SET', key('format'), FORMAT)
redis.call('HSET', key('workers'), worker, published)
redis.call('ZADD', key('alive'), stamp(now + alive_seconds), worker)
if lasting then
  redis.call('SET', key('catalog'), published)
end
for _, gone in ipairs(due_in('alive', now, 100)) do
  redis.call('HDEL', key('workers'), gone)
  redis.call('ZREM', key('alive'), gone)
end
for i = FIRST_LIMIT, #ARGV, 2 do
  set_limit(ARGV[i], tonumber(ARGV[i + 1]))
end
