-- Removing a job with all that Redis holds of it, for retention and for `delete`.
-- uses: ownership job parts batches webhooks

-- How many dependents one script may still look at, so that it does not hold Redis up.
local scan_budget = 2000

-- The id of an unfinished job that may yet read this one's output, if there is one. The second result is true if the
-- job has too many dependents to tell yet: the next call goes on from here.
local function unfinished_dependent(id)
  local dependents, record = key('dependents:' .. id), key('job:' .. id)
  local count = redis.call('SCARD', dependents)
  local cursor, count_then = unpack(split(read_field(id, 'needed_scan') or ''))
  redis.call('HDEL', record, 'needed_scan')
  if not cursor or count > tonumber(count_then) then -- a new dependent may be behind the cursor
    cursor = '0'
  end
  while count > 0 do
    if scan_budget <= 0 and job_exists(id) then
      redis.call('HSET', record, 'needed_scan', cursor .. ',' .. count)
      return nil, true
    end
    local page = redis.call('SSCAN', dependents, cursor, 'COUNT', 500)
    for _, dependent in ipairs(page[2]) do
      local state = read_field(dependent, 'state')
      if state and not has_ended(dependent, state) then
        return dependent
      end
    end
    scan_budget = scan_budget - #page[2]
    cursor = page[1]
    if cursor == '0' then
      break
    end
  end
  return nil
end

-- Owes the archive an erasure, in the same write that removes the job.
local function leave_archive(id)
  local locations = read_field(id, 'locations')
  if locations then
    redis.call('ZADD', key('archive:erasures'), stamp(now), id)
    redis.call('HSET', key('archive:erasing'), id, locations)
    local move_lapses_at = redis.call('ZSCORE', key('archive:queue'), id)
    if move_lapses_at and read_field(id, 'move_tries') then
      redis.call('ZADD', key('archive:writing'), move_lapses_at, id)
    end
  end
  redis.call('ZREM', key('archive:queue'), id)
end

local function erase_examples(errors, id)
  local figures = redis.call('HGETALL', errors)
  for i = 1, #figures, 2 do
    local category = string.match(figures[i], '^example|([^|]*)')
    if category and string.sub(figures[i + 1], 1, #id + 1) == id .. '|' then
      local failure = cjson.encode({ category = category, message = 'The latest such job has been deleted' })
      redis.call('HSET', errors, figures[i], '|' .. failure)
    end
  end
end

-- The error figures keep the latest failure of each kind as an example, and it may quote what the job was about.
local function leave_error_examples(job)
  if not string.find(job.labels, '\ncategory:', 1, true) then
    return
  end
  local hours = {} -- a failure is counted in the same write as a line of the history
  for number = 1, tonumber(job.events) do
    hours[math.floor(cjson.decode(read_field(job.id, 'event:' .. number))[1] / 3600)] = true
  end
  for hour in pairs(hours) do
    for _, errors in ipairs(figure_keys(job, 'errors:' .. digits(hour))) do
      erase_examples(errors, job.id)
    end
  end
end

local function remove(job)
  redis.call('ZREM', key('index:state:' .. job.state), job.id)
  for _, name in ipairs(split(job.labels, '\n')) do
    redis.call('ZREM', key('index:' .. name), job.id)
  end
  for number = 1, tonumber(job.attempts) do
    redis.call('UNLINK', key('log:' .. job.id .. ':' .. number))
  end
  for _, name in ipairs(fields_under(job.id, 'part:')) do
    redis.call('UNLINK', part_key(job.id, name))
  end
  for _, id in ipairs(upstream_ids(job)) do
    redis.call('SREM', key('dependents:' .. id), job.id)
  end
  local idempotency_key = read_field(job.id, 'key')
  if idempotency_key then
    redis.call('DEL', key('key:' .. idempotency_key))
  end
  if job.webhook_url then
    unschedule_webhook(job)
  end
  leave_error_examples(job)
  leave_archive(job.id)
  leave_batch(job)
  redis.call('ZREM', key('ended'), job.id)
  redis.call('ZREM', key('ids'), job.id)
  redis.call('UNLINK', key('job:' .. job.id), key('dependents:' .. job.id))
end
