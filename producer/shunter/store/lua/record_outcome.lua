-- Records how an attempt ended and applies the policy's verdict. Only the lease's holder can.
-- ARGV: job id, lease token, plan, outcome, result or error, then the rest of the log (see append_log).
-- Returns the job's state, ticket and reason for waiting; nil if the lease has passed to another.
-- uses: job send ending health log

local SLACK_SECONDS = 1 -- past its time by this much, a retry is sent to whichever worker is free

local id, token, plan, outcome, ending = ARGV[1], ARGV[2], cjson.decode(ARGV[3]), ARGV[4], ARGV[5]
local job = load(id)
if not job then
  return nil
elseif job.lease ~= token then
  -- If this very call went through before its reply was lost, the sweeper sends any retry.
  return redis.call('HGET', key('job:' .. id), 'recorded') == token and { job.state, job.ticket, '' } or nil
end

even_when_full()
local name = job.backend

local function update_health()
  local backend = health(name)
  local probing = backend.probe == id
  if probing then
    redis.call('HDEL', key('backend:' .. name), 'probe')
  end
  if plan.closure then
    local after = plan.closure.after
    if after == 1 or probing or redis.call('HINCRBY', key('backend:' .. name), 'streak', 1) >= after then
      close(name, plan.closure)
    end
  elseif plan.healthy and probing then
    reopen(name)
  elseif plan.healthy and backend.streak then
    redis.call('HDEL', key('backend:' .. name), 'streak')
  end
end

local function count()
  for field, amount in pairs(plan.stats) do
    redis.call('HINCRBYFLOAT', key('stats'), field, amount)
  end
  local day = math.floor(now / 86400)
  local usage = key('usage:' .. day)
  for field, amount in pairs(plan.usage) do
    local total = tonumber(redis.call('HINCRBYFLOAT', usage, field, amount))
    local cap = plan.caps[field]
    if cap and total >= cap.amount then
      local rest_of_day = (day + 1) * 86400 - now
      close(name, { reason = 'daily_cap', message = cap.message, seconds = rest_of_day, probe_seconds = rest_of_day })
    end
  end
  redis.call('ZADD', key('periods'), (day + 1) * 86400, usage)
end

local function apply_verdict()
  local fields = { ['outcome:' .. job.attempts] = outcome, recorded = token, route = plan.route, said = plan.said }
  if plan.verdict == 'succeed' then -- the work is paid for, so it beats a pending cancel
    fields.result = ending
    return release(finish(job, 'succeeded', 'on ' .. name, fields))
  end
  note(job, 'attempt_failed', name .. ': ' .. plan.summary, fields)
  if job.cancel then
    release(give_up(job, 'cancelled', job.cancel))
  elseif plan.verdict == 'fail' then
    local category = cjson.decode(ending).category
    if category ~= plan.category then
      count_error(job, category, '', ending)
    end
    release(finish(job, 'failed', category, { error = ending }))
  elseif plan.verdict == 'resend' then
    send(job, 'queued', plan.detail, { retries = false })
  else
    wait(job, 'backoff', plan.detail, now + plan.delay, { retries = (job.retries or 0) + 1 })
    look_again(job, now + plan.delay + (plan.verdict == 'retry' and SLACK_SECONDS or 0))
  end
end

redis.call('SREM', key('running:' .. name), id)
append_log(id, job.attempts, 6)
update_health()
count()
if plan.failure then
  count_error(job, plan.category, name, plan.failure)
end
apply_verdict()
call_waiting(name)
return { job.state, tostring(job.ticket), job.reason or '' }
