-- Ending a job. A script that may end one calls `visit_dependents` afterwards, or leaves that to the sweeper.
-- uses: ownership job failures webhooks strays

-- Adds a failure (as JSON) to this hour's figures. `backend` is "" for a failure of the job as a whole.
local function count_error(job, category, backend, failure)
  local hour = math.floor(now / 3600)
  local group = category .. '|' .. backend
  label(job, 'category:' .. category)
  for _, errors in ipairs(figure_keys(job, 'errors:' .. hour)) do
    redis.call('HINCRBY', errors, 'count|' .. group, 1)
    redis.call('HSET', errors, 'example|' .. group, job.id .. '|' .. failure)
    redis.call('ZADD', key('periods'), (hour + 1) * 3600, errors)
  end
end

-- Notes that the job's dependents are to be looked at, from the first (see dependents.lua).
-- With `revive`, which is what a retry passes on (see retry.lua), those that failed because of it are revived.
local function owe_visit(job, revive)
  if redis.call('EXISTS', key('dependents:' .. job.id)) == 0 then
    return
  end
  local unfinished = cjson.decode(redis.call('HGET', key('visits'), job.id) or '{}')
  redis.call('HSET', key('visits'), job.id, cjson.encode({ cursor = '0', revive = revive or unfinished.revive }))
  redis.call('ZADD', key('visiting'), stamp(now), job.id)
end

-- The one way in which a job ends. Its webhook is owed from this same write.
local function finish(job, state, detail, fields)
  fields.ended = stamp(now)
  fields.cancel = false
  if state == 'failed' and job.publishing then
    label(job, 'publication:failed')
  end
  move(job, state, state, detail, fields)
  if state == 'failed' then
    index_failure(job)
  end
  redis.call('ZREM', key('due'), job.id)
  redis.call('ZADD', key('ended'), stamp(now), job.id)
  if job.flight and redis.call('GET', key('flight:' .. job.flight)) == job.id then
    redis.call('DEL', key('flight:' .. job.flight))
  end
  if job.webhook_url then
    save(job, { webhook_event = job.ticket })
    schedule_webhook(job, now)
  end
  owe_visit(job)
end

-- Ends a job for a reason that no attempt gave. records.py adds the category's hint.
local function give_up(job, category, message)
  if category == 'cancelled' then
    message = message .. doubt_about_agents(job)
  end
  local failure = cjson.encode({ category = category, message = message })
  if category == 'cancelled' then
    finish(job, 'cancelled', message, { error = failure })
  else
    count_error(job, category, '', failure)
    finish(job, 'failed', message, { error = failure })
  end
end

-- Fails a job whose deadline has passed, and says what it was waiting for.
local function expire(job)
  local cause = 'no worker took it from queue ' .. job.queue
  if job.reason then
    cause = read_field(job.id, 'wait_detail') or job.reason
  end
  local message = 'The deadline passed (' .. cause .. ')'
  local errors_so_far = read_field(job.id, 'said')
  if errors_so_far then
    message = message .. '. ' .. errors_so_far
  end
  give_up(job, 'expired', message)
end
