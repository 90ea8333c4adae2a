-- Renews a worker's leases. Returns for each "held", "cancel" (held, but the job is to be stopped) or "lost".
-- uses: health

local lease_seconds = tonumber(ARGV[1]) -- how long each lasts from now
local FIRST_LEASE = 2 -- from here on: pairs of job id and lease token

-- A closed backend refuses within seconds. A probe that is still at work after this long has passed.
local PROBE_SECONDS = 30

local function pass_probe(name)
  if health(name).probe_at <= now then
    reopen(name)
  else -- it was closed again meanwhile
    redis.call('HDEL', key('backend:' .. name), 'probe')
  end
end

local function renew(id, token)
  local lease, cancel, backend, started =
    unpack(redis.call('HMGET', key('job:' .. id), 'lease', 'cancel', 'backend', 'started'))
  if lease ~= token then
    return 'lost'
  end
  redis.call('ZADD', key('due'), stamp(now + lease_seconds), id)
  if now - started > PROBE_SECONDS and redis.call('HGET', key('backend:' .. backend), 'probe') == id then
    pass_probe(backend)
  end
  if cancel then
    return 'cancel'
  end
  return 'held'
end

even_when_full()
local reply = {}
for i = FIRST_LEASE, #ARGV, 2 do
  reply[#reply + 1] = renew(ARGV[i], ARGV[i + 1])
end
return reply
