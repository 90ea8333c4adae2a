-- After a pause begins or ends: takes one step through the jobs that wait for the backend, and has each say why it
-- waits now. Returns where to go on, or "" at the end.
-- uses: job health pools walk

local name = ARGV[1] -- the backend's name
local after = ARGV[2] -- where the step before stopped

local function reword(job)
  local shut = {}
  for _, backend_name in ipairs(pools.backends_of(job)) do
    local backend = health(backend_name)
    if backend.open then
      return -- it is about to be woken
    end
    shut[#shut + 1] = backend
  end
  local detail, reopens_at = describe_shut(shut)
  save(job, { wait_detail = detail, wait_until = reopens_at and stamp(reopens_at) or '' })
end

even_when_full()
local ids, last = members_after('closed:' .. name, after, 200)
for _, id in ipairs(ids) do
  local job = load(id)
  if job and job.reason == 'backend_closed' then
    reword(job)
  end
end
if #ids == 0 then
  return ''
end
return last
