-- Giving an ended job a new round of attempts.
-- uses: job failures start ending webhooks private_queues

-- The jobs that failed because of this one are revived in their turn, by `visit_dependents`.
local function revive(job, why, chain, passed_on)
  local fields = {
    chain = chain,
    route = job.reviewing or chain, -- finished work is not paid for again
    round = job.attempts,
    deadline = stamp(now + job.lifetime),
    awaits_since = false,
    retries = false,
    backend = false,
    not_before = false,
    noted = false,
  }
  leave_private_queue(job)
  note(job, 'retried', why, fields)
  redis.call('HDEL', key('job:' .. job.id), 'error', 'ended', 'said')
  redis.call('ZREM', key('ended'), job.id)
  if job.webhook_url then -- news of the old ending is no longer true; the next ending is delivered instead
    redis.call('HDEL', key('job:' .. job.id), 'webhook', 'webhook_event')
    redis.call('ZREM', key('index:webhook:failed'), job.id)
    unschedule_webhook(job)
  end
  if job.flight then
    redis.call('SET', key('flight:' .. job.flight), job.id, 'NX')
  end
  start(job)
  index_failure(job)
  owe_visit(job, passed_on)
end
