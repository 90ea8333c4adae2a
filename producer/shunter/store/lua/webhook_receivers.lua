-- Returns the origins that have a webhook due, and forgets those that are owed none. It takes no arguments.

even_when_full()
local due = {}
for _, origin in ipairs(redis.call('SMEMBERS', key('receivers'))) do
  if #due_in('webhooks:' .. origin, now, 1) > 0 then
    due[#due + 1] = origin
  elseif redis.call('EXISTS', key('webhooks:' .. origin)) == 0 then
    redis.call('SREM', key('receivers'), origin)
  end
end
return due
