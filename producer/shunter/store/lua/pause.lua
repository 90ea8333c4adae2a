-- Pauses or resumes a backend. Resuming also ends a closure, for the fleet and on each host.
-- uses: health hosts gates/backend

local name = ARGV[1] -- the backend's name
local reason = ARGV[2] -- why it is paused, or "" to resume it
local pause_only = ARGV[3] == '1' -- resuming leaves a closure as it is

-- A host's other faults would keep the backend's jobs away too, so they are tried again at once.
local function reopen_on(worker)
  clear_fault(worker, 'backend:' .. name)
  for need, fault in pairs(worker.faults) do
    if not string.find(need, '^backend:') then
      fault.retry_at = stamp(now)
      save_fault(worker, need, fault)
    end
  end
end

even_when_full()
if pause_only then
  redis.call('HDEL', key('backend:' .. name), 'paused')
elseif reason == '' then
  redis.call('HDEL', key('backend:' .. name), 'paused')
  reopen(name)
  for _, worker_name in ipairs(live_worker_names()) do
    reopen_on(load_worker(worker_name))
  end
else
  redis.call('SADD', key('backends'), name)
  redis.call('HSET', key('backend:' .. name), 'paused', reason)
end
wake_backend(name)
