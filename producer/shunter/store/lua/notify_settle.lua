-- Records how one try at a message went, unless another worker has delivered it meanwhile.

local id = ARGV[1] -- the receiver
local number = ARGV[2] -- the message
local fault = ARGV[3] -- why the try failed, or "" if the message was delivered
local again_in_seconds = tonumber(ARGV[4]) -- the wait before the next try

local receiver = key('notify:receiver:' .. id)
local outbox = key('notify:outbox:' .. id)
if redis.call('ZCOUNT', outbox, number, number) == 0 then
  return
end
even_when_full()
if fault == '' then
  redis.call('ZREMRANGEBYSCORE', outbox, number, number)
  redis.call('DEL', receiver)
else
  redis.call('HSET', receiver, 'error', fault, 'try_at', stamp(now + again_in_seconds))
  redis.call('HSETNX', receiver, 'failing_since', stamp(now))
end
