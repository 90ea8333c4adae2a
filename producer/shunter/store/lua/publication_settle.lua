-- Records how one try at a publication went. Only the lease's holder can. Returns whether it was recorded (1 or 0).
-- uses: job ending dependents publications

local id = ARGV[1] -- the job's id
local token = ARGV[2] -- the caller's lease token
local publication = ARGV[3] -- how far it has got, as JSON
local outcome = cjson.decode(ARGV[4]) -- `detail`, and `failure` or `again_in_seconds` unless it is published

local function try_again(job)
  local again_at = now + outcome.again_in_seconds
  local fields = { lease = false, wait_detail = outcome.detail, wait_until = stamp(again_at) }
  if last_event(job) == 'publish_failed' then -- one line covers an outage, or the record would grow with it
    save(job, fields)
  else
    note(job, 'publish_failed', outcome.detail, fields)
  end
  schedule_publication(job, again_at)
end

local job = load(id)
if not job or job.lease ~= token then
  return 0
end
even_when_full()
save(job, { publication = publication })
if outcome.limit_milliseconds then -- the forge's limit is on the token, so it holds for the repository's other jobs too
  redis.call('SET', key('forge_limit:' .. job.outbox), id, 'PX', outcome.limit_milliseconds)
end

if not outcome.failure and not outcome.again_in_seconds then -- it cannot be undone, so it beats a pending cancel
  finish(job, 'succeeded', outcome.detail, {})
elseif job.cancel then
  give_up(job, 'cancelled', job.cancel)
elseif outcome.failure then
  count_error(job, cjson.decode(outcome.failure).category, '', outcome.failure)
  finish(job, 'failed', outcome.detail, { error = outcome.failure })
else
  try_again(job)
end
visit_dependents()
return 1
