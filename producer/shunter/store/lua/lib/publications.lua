-- The outbox of publications. A job whose work is done waits in it, with its result, and ends once it is published.
-- Each queue and repository has a line of its own, so that a forge which is down is in nobody's way.
-- uses: job approvals

local AWAITING_PUBLICATION = 'index:waiting:publication'
local PATIENCE_SECONDS = 86400 -- paid work is worth at least this long a wait, whatever the job's own deadline

local function publication_line(job)
  return 'publications:' .. job.queue .. ':' .. job.outbox
end

-- Says when the job is next due for a try. It does not expire during one.
local function schedule_publication(job, moment)
  local line = publication_line(job)
  redis.call('ZADD', key(line), stamp(moment), job.id)
  redis.call('SADD', key('outboxes'), line)
  local due_at = tonumber(job.deadline)
  if job.lease then
    due_at = math.max(due_at, moment)
  end
  redis.call('ZADD', key('due'), stamp(due_at), job.id)
end

local function owe_publication(job)
  redis.call('ZREM', key('index:publication:failed'), job.id)
  if lacks_approval(job, 'publish') then
    hold_for_approval(job, 'publish')
    return
  end
  wait(job, 'publication', 'waiting to be published', nil, {
    parked = publication_line(job) .. ',' .. AWAITING_PUBLICATION,
    deadline = stamp(now + math.max(PATIENCE_SECONDS, job.lifetime)),
    publication_tries = 0,
  })
  redis.call('ZADD', key(AWAITING_PUBLICATION), job.created, job.id)
  schedule_publication(job, now)
end
