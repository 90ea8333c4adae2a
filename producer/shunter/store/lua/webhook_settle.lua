-- Records how one try at a webhook went, unless the job was retried or the lease passed on meanwhile.
-- Returns whether it was recorded (1 or 0).
-- uses: job webhooks

local id = ARGV[1] -- the job's id
local ending = ARGV[2] -- the `webhook_event` that the try told of
local try_number = tonumber(ARGV[3]) -- which try it was
local fault = ARGV[4] -- why it failed, or "" if it was delivered
local again_in_seconds = tonumber(ARGV[5]) -- the wait before the next try, or "" if there is none

local current_ending, stored = unpack(redis.call('HMGET', key('job:' .. id), 'webhook_event', 'webhook'))
if current_ending ~= ending or not stored then
  return 0
end
local delivery = cjson.decode(stored)
local delivered = fault == ''
-- A success counts however late it is told: the receiver has the news.
local overtaken = not delivered and delivery.attempts ~= try_number
if delivery.state == 'delivered' or overtaken then
  return 0
end

if delivered then
  delivery.state = 'delivered'
  delivery.last_error = nil
elseif again_in_seconds then
  delivery.state = 'pending'
  delivery.last_error = fault
else
  delivery.state = 'failed'
  delivery.last_error = fault
end

local job = load(id)
even_when_full()
if again_in_seconds then
  delivery.next_attempt_at = stamp(now + again_in_seconds)
  schedule_webhook(job, now + again_in_seconds)
else
  delivery.next_attempt_at = nil
  unschedule_webhook(job)
end
save(job, { webhook = cjson.encode(delivery) })
if delivery.state == 'failed' then
  label(job, 'webhook:failed')
else
  redis.call('ZREM', key('index:webhook:failed'), id)
end
return 1
