-- Renews a worker's leases. ARGV: lease seconds, then pairs of job id and lease token.
-- Returns for each "held", "cancel" or "lost".
-- uses: job send health

-- A closed backend refuses within seconds. A probe that is still at work after this long has passed.
local PROBE_SECONDS = 30

even_when_full()
local lease_seconds = tonumber(ARGV[1])
local reply = {}
for i = 2, #ARGV, 2 do
  local id = ARGV[i]
  local lease, cancel, backend, started =
    unpack(redis.call('HMGET', key('job:' .. id), 'lease', 'cancel', 'backend', 'started'))
  if lease ~= ARGV[i + 1] then
    reply[#reply + 1] = 'lost'
  else
    redis.call('ZADD', key('due'), stamp(now + lease_seconds), id)
    if now - started > PROBE_SECONDS and redis.call('HGET', key('backend:' .. backend), 'probe') == id then
      if health(backend).probe_at <= now then
        reopen(backend)
      else -- it was closed again meanwhile
        redis.call('HDEL', key('backend:' .. backend), 'probe')
      end
    end
    reply[#reply + 1] = cancel and 'cancel' or 'held'
  end
end
return reply
