-- Takes a receiver's most overdue webhook. It falls due again when the lease is up, in case this worker dies.
-- Returns the job's record, or nil.
-- uses: job webhooks

local origin = ARGV[1] -- the receiver
local lease_seconds = ARGV[2] -- how long the caller has to settle it

local function count_try(job)
  local delivery = cjson.decode(read_field(job.id, 'webhook') or '{}')
  delivery.attempts = (delivery.attempts or 0) + 1
  delivery.state = nil -- which reads as pending
  delivery.next_attempt_at = nil
  save(job, { webhook = cjson.encode(delivery) })
end

local line = 'webhooks:' .. origin
even_when_full()
for _, id in ipairs(due_in(line, now, 100)) do
  local job = load(id)
  if job then
    count_try(job)
    schedule_webhook(job, now + lease_seconds)
    return dump(id)
  end
  -- Someone deleted the record by hand.
  redis.call('ZREM', key(line), id)
  redis.call('ZREM', key('webhooks'), id)
end
return nil
