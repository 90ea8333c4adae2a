-- Records how one try at a webhook went, unless the job was retried or the lease passed on meanwhile.
-- ARGV: job id, the ending, the number of the try, the error or "", and the seconds until the next try or "".
-- Returns whether it was recorded.
-- uses: job

local id, ending, attempt, fault, delay = unpack(ARGV)
local current, stored = unpack(redis.call('HMGET', key('job:' .. id), 'webhook_event', 'webhook'))
if current ~= ending or not stored then
  return 0
end
local delivery = cjson.decode(stored)
-- A success counts however late it is told: the receiver has the news.
if delivery.state == 'delivered' or (fault ~= '' and delivery.attempts ~= tonumber(attempt)) then
  return 0
end

local next_at = delay ~= '' and now + delay or nil
delivery.state = fault == '' and 'delivered' or next_at and 'pending' or 'failed'
delivery.last_error = fault ~= '' and fault or nil
delivery.next_attempt_at = next_at and stamp(next_at)
local job = load(id)
even_when_full()
save(job, { webhook = cjson.encode(delivery) })
schedule_webhook(job, next_at)
if delivery.state == 'failed' then
  label(job, 'webhook:failed')
else
  redis.call('ZREM', key('index:webhook:failed'), id)
end
return 1
