-- Starting and ending a job, and what that means for the jobs after it.

local function count_error(job, category, backend, failure)
  local hour = math.floor(now / 3600)
  local errors = key('errors:' .. hour)
  local kind = category .. '|' .. backend
  label(job, 'category:' .. category)
  redis.call('HINCRBY', errors, 'count|' .. kind, 1)
  redis.call('HSET', errors, 'example|' .. kind, job.id .. '|' .. failure)
  redis.call('ZADD', key('periods'), (hour + 1) * 3600, errors)
end

local function finish(job, state, detail, fields)
  fields.ended = stamp(now)
  fields.cancel = false
  move(job, state, state, detail, fields)
  redis.call('ZREM', key('due'), job.id)
  redis.call('ZADD', key('ended'), stamp(now), job.id)
  if job.flight and redis.call('GET', key('flight:' .. job.flight)) == job.id then
    redis.call('DEL', key('flight:' .. job.flight))
  end
  if job.webhook_url then
    save(job, { webhook_event = job.ticket })
    schedule_webhook(job, now)
  end
  local waiting = {}
  for _, id in ipairs(redis.call('SMEMBERS', key('dependents:' .. job.id))) do
    if redis.call('HGET', key('job:' .. id), 'reason') == 'dependency' then
      redis.call('ZADD', key('due'), stamp(now), id)
      waiting[#waiting + 1] = id
    end
  end
  return waiting
end

-- Ends a job for a reason that no attempt gave. records.py adds the category's hint.
local function give_up(job, category, message)
  local failure = cjson.encode({ category = category, message = message })
  if category == 'cancelled' then
    return finish(job, 'cancelled', message, { error = failure })
  end
  count_error(job, category, '', failure)
  return finish(job, 'failed', message, { error = failure })
end

local function expire(job)
  local detail, said = unpack(redis.call('HMGET', key('job:' .. job.id), 'wait_detail', 'said'))
  local where = job.reason and detail or ('no worker took it from queue ' .. job.queue)
  return give_up(job, 'expired', 'The deadline passed (' .. where .. ')' .. (said and ('. ' .. said) or ''))
end

-- Returns the first job that this one still waits for, or else the one whose failure stops it.
local function dependencies(job)
  local pending, failed, any_succeeded
  for _, id in ipairs(split(job.after)) do
    local state = redis.call('HGET', key('job:' .. id), 'state') or 'removed'
    if state == 'succeeded' then
      any_succeeded = true
    elseif ENDED[state] or state == 'removed' then
      failed = failed or (id .. (state == 'failed' and ' failed' or (' was ' .. state)))
    else
      pending = pending or id
    end
  end
  if failed and (job.needs == 'all' or not (pending or any_succeeded)) then
    return nil, failed
  end
  for _, id in ipairs(split(job.references)) do
    local state = redis.call('HGET', key('job:' .. id), 'state')
    pending = pending or (state and not ENDED[state] and id)
  end
  return pending
end

-- Queues a job, unless a dependency or its delay holds it back.
local function start(job)
  local pending, failed = dependencies(job)
  if failed then
    give_up(job, 'dependency_failed', 'It comes after job ' .. string.gsub(failed, ' ', ', which ', 1))
  elseif pending then
    local detail = 'waiting for job ' .. pending
    if job.reason ~= 'dependency' or redis.call('HGET', key('job:' .. job.id), 'wait_detail') ~= detail then
      wait(job, 'dependency', detail)
    end
    look_again(job)
  elseif tonumber(job.not_before or 0) > now then
    wait(job, 'delay', 'delayed', tonumber(job.not_before))
    look_again(job, tonumber(job.not_before))
  else
    send(job, 'queued')
  end
end

-- Starts the next stage at once. Whatever this leaves is already due, so the sweeper gets to it.
local function release(ids)
  for i = 1, math.min(#ids, 100) do
    start(load(ids[i]))
  end
end
