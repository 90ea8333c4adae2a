-- Owes a webhook again that was given up on, with a new round of tries and the same id.
-- Returns "ok", or else why not: "missing", "none" if the job has no webhook, or the delivery's state.
-- uses: job webhooks

local id = ARGV[1] -- the job's id
local detail = ARGV[2] -- for its history

local job = load(id)
if not job then
  return 'missing'
end
if not job.webhook_url then
  return 'none'
end
local delivery = cjson.decode(read_field(id, 'webhook') or '{}')
if delivery.state ~= 'failed' then
  return delivery.state or 'pending'
end

even_when_full()
note(job, 'webhook_resent', detail, { webhook = cjson.encode({ last_error = delivery.last_error }) })
redis.call('ZREM', key('index:webhook:failed'), id)
schedule_webhook(job, now)
return 'ok'
