-- Records how an attempt ended and applies the policy's verdict. Only the lease's holder can.
-- Returns the job's state, ticket and reason for waiting; nil if the lease has passed to another.
-- uses: ownership batches job send ending dependents health publications reviews claim_gates log strays spending

local id = ARGV[1] -- the job's id
local token = ARGV[2] -- the caller's lease token
local plan = cjson.decode(ARGV[3]) -- the verdict and the counters (see `_plan` in leases.py)
local outcome = ARGV[4] -- the attempt's fields, as JSON
local ending = ARGV[5] -- the job's result or error, as JSON; "" if the job goes on
local FIRST_OF_LOG = 6 -- from here on: the rest of the log, as append_log takes it

local SLACK_SECONDS = 1 -- past its time by this much, a retry is sent to whichever worker is free

even_when_full()
local job = load(id)
if not job then
  return nil
end
if job.lease ~= token then
  if read_field(id, 'recorded') == token then
    -- This very call went through before its reply was lost. The sweeper sends any retry.
    return { job.state, job.ticket, '' }
  end
  if plan.agent_gone then
    remove_stray(job, plan.worker)
  end
  return nil
end
local backend_name = job.backend

local function update_health()
  local backend = health(backend_name)
  local backend_key = key('backend:' .. backend_name)
  local was_probe = backend.probe == id
  if was_probe then
    redis.call('HDEL', backend_key, 'probe')
  end
  if plan.closure then
    local at_once = plan.closure.after == 1 or was_probe
    if at_once or redis.call('HINCRBY', backend_key, 'streak', 1) >= plan.closure.after then
      close(backend_name, plan.closure)
    end
  elseif plan.healthy and was_probe then
    reopen(backend_name)
  elseif plan.healthy and backend.streak then
    redis.call('HDEL', backend_key, 'streak')
  end
end

local function count_stats()
  for _, stats in ipairs(figure_keys(job, 'stats')) do
    for field, amount in pairs(plan.stats) do
      redis.call('HINCRBYFLOAT', stats, field, amount)
    end
  end
end

-- A backend that reaches a daily cap closes until the UTC day ends.
local function count_usage()
  local day_ends_at = (spending.today + 1) * spending.DAY_SECONDS
  local usage, tenant_usage = unpack(figure_keys(job, 'usage:' .. spending.today))
  for field, amount in pairs(plan.usage) do
    local total = tonumber(redis.call('HINCRBYFLOAT', usage, field, amount))
    local cap = plan.caps[field]
    if cap and total >= cap.amount then
      local seconds = day_ends_at - now
      close(backend_name, { reason = 'daily_cap', message = cap.message, seconds = seconds, probe_seconds = seconds })
    end
  end
  redis.call('ZADD', key('periods'), day_ends_at, usage)
  if tenant_usage then
    for field, amount in pairs(plan.usage) do
      redis.call('HINCRBYFLOAT', tenant_usage, field, amount)
    end
    redis.call('ZADD', key('periods'), day_ends_at, tenant_usage)
  end
end

local function fail()
  local category = cjson.decode(ending).category
  if category ~= plan.category then -- otherwise it was counted as the attempt's failure
    count_error(job, category, '', ending)
  end
  finish(job, 'failed', category, { error = ending })
end

local function back_off()
  local retry_at = now + plan.delay
  wait(job, 'backoff', plan.detail, retry_at, { retries = (job.retries or 0) + 1 })
  if plan.verdict == 'retry' then -- Celery waits it out, and the sweeper steps in only if that fails
    look_again(job, retry_at + SLACK_SECONDS)
  else
    look_again(job, retry_at)
  end
end

local function succeed(fields)
  local detail = 'on ' .. backend_name
  if plan.reviewed then
    detail = 'with the approval of ' .. backend_name
  end
  fields.result = ending
  if not job.outbox then -- the work is paid for, so it beats a pending cancel
    finish(job, 'succeeded', detail, fields)
  elseif not plan.has_patch then
    fields.publishing = 'empty'
    finish(job, 'succeeded', detail .. ', with nothing to publish', fields)
  else
    fields.publishing = 'owed'
    note(job, 'attempt_succeeded', 'the work is done, ' .. detail, fields)
    if job.cancel then -- the result is kept, and a retry publishes it
      give_up(job, 'cancelled', job.cancel)
    else
      owe_publication(job)
    end
  end
end

local function apply_verdict()
  local fields = { ['outcome:' .. job.attempts] = outcome, recorded = token, route = plan.route, said = plan.said }
  change_turn(job, plan, fields)
  if plan.verdict == 'succeed' then
    succeed(fields)
    return
  end
  note(job, plan.event, backend_name .. ': ' .. plan.summary, fields)
  if job.cancel then
    give_up(job, 'cancelled', job.cancel)
  elseif plan.verdict == 'fail' then
    fail()
  elseif plan.verdict == 'resend' then
    send(job, 'queued', plan.detail, { retries = false })
  else
    back_off()
  end
end

if not plan.agent_gone then
  add_stray(job, plan.worker)
end
append_log(id, job.attempts, FIRST_OF_LOG)
update_health()
count_stats()
count_usage()
spending.break_down(job, plan.breakdown)
count_batch_usage(job, plan.batch_usage)
if plan.failure then
  count_error(job, plan.category, backend_name, plan.failure)
end
apply_verdict()
redis.call('HDEL', key('job:' .. id), 'progress:' .. job.attempts)
call_gates(CLAIM_GATES, 'release', job, plan)
if job.state == 'queued' and not plan.category then
  save(job, { backend = false }) -- the other agent's turn is no fallback
end
visit_dependents()
return { job.state, tostring(job.ticket), job.reason or '' }
