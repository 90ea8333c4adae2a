-- Publishes a worker with its backends' limits, tenants and pools, and forgets the workers that are gone.
-- uses: job hosts shared_settings

local worker = ARGV[1] -- its name
local published = ARGV[2] -- its WorkerInfo, as JSON
local alive_seconds = ARGV[3] -- for how long that holds
local lasting = ARGV[4] == '1' -- whether producers may rely on it when no worker is alive
local FIRST_LIMIT = 5 -- from here on: pairs of backend and limit ("" for none)

-- A bad login or a missing tool shows within seconds. A try that is still at work after this long has passed.
local TRY_SECONDS = 30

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

-- If this worker lapsed and nobody forgot it, nobody could reach Redis. The others get the time to come back too,
-- or the jobs that only they can serve would fail here.
local function spare_others_after_outage()
  local alive_until = redis.call('ZSCORE', key('alive'), worker)
  if alive_until and tonumber(alive_until) <= now then
    for _, lapsed in ipairs(due_in('alive', now, 1000)) do
      redis.call('ZADD', key('alive'), stamp(now + alive_seconds), lapsed)
    end
  end
end

-- A fault that showed only after the agent had worked is cleared only by a whole attempt.
local function clear_passed_faults(host)
  for need, fault in pairs(host.faults) do
    local still_running = fault.probe and read_field(fault.probe, 'lease') == fault.lease
    if still_running and not fault.paid and now - read_field(fault.probe, 'started') > TRY_SECONDS then
      clear_fault(host, need)
    end
  end
end

even_when_full()
spare_others_after_outage()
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
clear_passed_faults(load_worker(worker))
store_shared_settings(load_worker(worker))
for i = FIRST_LIMIT, #ARGV, 2 do
  set_limit(ARGV[i], tonumber(ARGV[i + 1]))
end
