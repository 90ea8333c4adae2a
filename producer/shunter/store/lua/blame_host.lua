-- After a failed attempt: withholds what failed from the worker's host, and looks for another worker for the job.
-- Returns whether one can serve it (1 or 0), then the name of each worker that cannot, with the reason.
-- uses: job hosts

local id = ARGV[1] -- the job's id
local token = ARGV[2] -- the caller's lease token
local name = ARGV[3] -- the caller's name
local tried = cjson.decode(ARGV[4]) -- the workers whose hosts have failed this job before
local need = ARGV[5] -- what failed; "" if the host is not to blame
local fault = ARGV[6] -- its message, wait_seconds and paid, as JSON (see hosts.lua)

local job = load(id)
local caller = load_worker(name)
if not job or job.lease ~= token or not caller then
  return { 0 }
end

even_when_full()
-- What the worker publishes, it also checks again by itself.
if need ~= '' and not published_lack(caller, need) then
  local learnt = cjson.decode(fault)
  learnt.since = (caller.faults[need] or {}).since or stamp(now)
  learnt.retry_at = stamp(now + learnt.wait_seconds)
  save_fault(caller, need, learnt)
end

local needs = needs_of(job, job.backend)
local reply = { 0 }
for _, worker in ipairs(workers_of(job.queue)) do
  -- Hosts that are due for another try must not pass one job among them for ever.
  local lack = lack_of(worker, needs, worker == caller or contains(tried, worker.name))
  if lack then
    reply[#reply + 1] = worker.name
    reply[#reply + 1] = lack
  elseif worker ~= caller then
    reply[1] = 1
  end
end
return reply
