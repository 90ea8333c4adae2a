-- Starts an attempt, if the message is current and every gate admits the job.
-- Returns the record if the caller now holds the lease, "put_back" if it should pause before it takes the next
-- message, which is this job's again, and otherwise nil.
-- uses: ownership job claim_gates gates/turn

local id = ARGV[1] -- the job's id
local ticket = ARGV[2] -- from the Celery message
local token = ARGV[3] -- the lease token that the caller chose
local worker = ARGV[4] -- the caller's name
local lease_seconds = ARGV[5] -- how long the lease lasts unless it is renewed
local probe_auth = ARGV[6] == '1' -- whether to try at once a backend that is closed for auth
local guarded_repos = split(ARGV[7], '\n') -- the repositories whose jobs the caller starts only with approval

local function grant_lease()
  redis.call('ZADD', key('due'), stamp(now + lease_seconds), id)
  return dump(id)
end

local function message_is_current(job)
  return job.ticket == ticket and (job.state == 'queued' or job.reason == 'backoff')
end

local function start_attempt(job, backend, why_not_first)
  local number = job.attempts + 1
  local role = job.reviewing and 'reviewer'
  local fields = {
    lease = token,
    backend = backend,
    attempts = number,
    started = stamp(now),
    noted = false,
    ['attempt:' .. number] = cjson.encode({ backend = backend, worker = worker, role = role, started_at = stamp(now) }),
  }
  if job.reason == 'backoff' then
    fields.queued = stamp(now) -- a backoff is not time spent in the queue
  end
  if job.backend ~= backend then
    fields.retries = false
    if job.backend then
      for _, stats in ipairs(figure_keys(job, 'stats')) do
        redis.call('HINCRBY', stats, 'fallbacks|' .. job.backend, 1)
      end
    end
  end
  local detail = 'attempt ' .. number .. ' on ' .. backend
  if role then
    detail = detail .. ', to review'
  end
  if why_not_first then
    detail = detail .. ', as ' .. why_not_first
  end
  move(job, 'running', 'started', detail, fields)
  label(job, 'backend:' .. backend)
end

even_when_full()
local job = load(id)
if job and job.lease == token then
  return grant_lease() -- this very call went through before its reply was lost
end

-- The turn comes last, since only a job that could start competes for the worker.
local gates = { unpack(CLAIM_GATES) }
gates[#gates + 1] = turn_gate
local claim = { worker = worker, token = token, probe_auth = probe_auth, guarded_repos = guarded_repos }
if not (job and message_is_current(job) and pass_gates(gates, job, claim)) then
  turn_gate.call_next(claim)
  return claim.put_back and 'put_back'
end
start_attempt(job, claim.backend.name, claim.why_not_first)
return grant_lease()
