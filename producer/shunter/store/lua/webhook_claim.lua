-- Takes a receiver's most overdue webhook. It falls due again when the lease is up, in case this worker dies.
-- ARGV: origin, lease seconds. Returns the job's record, or nil.
-- uses: job

local line = 'webhooks:' .. ARGV[1]
even_when_full()
for _, id in ipairs(due_in(line, now, 100)) do
  local job = load(id)
  if job then
    local delivery = cjson.decode(redis.call('HGET', key('job:' .. id), 'webhook') or '{}')
    save(job, { webhook = cjson.encode({ attempts = (delivery.attempts or 0) + 1, last_error = delivery.last_error }) })
    schedule_webhook(job, now + ARGV[2])
    return dump(id)
  end
  redis.call('ZREM', key(line), id) -- someone deleted the record by hand
  redis.call('ZREM', key('webhooks'), id)
end
return nil
