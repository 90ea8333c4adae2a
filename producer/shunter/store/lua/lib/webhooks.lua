-- The outbox of webhooks. Each receiver has a line of its own, so that a slow one's backlog is in nobody's way.
-- uses: common

-- The scheme, host and port of the job's webhook.
local function webhook_origin(job)
  return string.lower(string.match(job.webhook_url, '^[^/]*//[^/?#]*'))
end

-- Says when to try the job's webhook next.
local function schedule_webhook(job, moment)
  local origin = webhook_origin(job)
  redis.call('ZADD', key('webhooks'), stamp(moment), job.id)
  redis.call('ZADD', key('webhooks:' .. origin), stamp(moment), job.id)
  redis.call('SADD', key('receivers'), origin)
end

local function unschedule_webhook(job)
  redis.call('ZREM', key('webhooks'), job.id)
  redis.call('ZREM', key('webhooks:' .. webhook_origin(job)), job.id)
end
