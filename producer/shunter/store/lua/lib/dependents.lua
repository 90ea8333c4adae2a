-- Telling the jobs that wait for a job that it has ended, or has been retried. There may be any number of them, so
-- `owe_visit` stores how far the visit has come, and any later script can go on with it.
-- uses: ownership job budget dependencies start revive

local PAGE = 20

-- Whether the job failed because of a dependency, and none stands in its way any more.
local function can_resume(job)
  if job.state ~= 'failed' then
    return false
  end
  local failure = cjson.decode(read_field(job.id, 'error'))
  return failure.category == 'dependency_failed' and not check_dependencies(job).failed
end

-- It goes by how things stand now, so seeing a dependent twice does no harm.
local function visit_dependent(job, upstream_id, visit)
  local retry = visit.revive
  if retry and retry.tenant and retry.tenant ~= tenant_in(job.labels) then
    retry = nil -- a tenant's retry neither pays for nor reroutes somebody else's job
  end
  local why = 'job ' .. upstream_id .. ' was retried'
  if job.reason == 'dependency' then
    if retry and retry.chain_all and retry.chain and retry.chain ~= job.chain then
      note(job, 'rerouted', why .. ', on ' .. retry.chain, { chain = retry.chain, route = retry.chain })
      owe_visit(job, retry)
    end
    start(job)
  elseif retry and can_resume(job) then
    local chain = job.chain
    local bulk = retry.bulk and key('retry:' .. retry.bulk)
    if retry.chain and (retry.chain_all or (bulk and redis.call('HEXISTS', bulk .. ':chosen', job.id) == 1)) then
      chain = retry.chain
      why = why .. ', on ' .. chain
    end
    revive(job, why, chain, retry)
    if bulk then
      redis.call('SADD', bulk .. ':resumed', job.id)
      redis.call('EXPIRE', bulk .. ':resumed', 3600) -- in case its caller dies
    end
  end
end

local function visit_page(id)
  local visit = cjson.decode(redis.call('HGET', key('visits'), id))
  local cursor, ids = unpack(redis.call('SSCAN', key('dependents:' .. id), visit.cursor, 'COUNT', PAGE))
  visit.cursor = tostring(cursor)
  if visit.cursor == '0' then
    redis.call('HDEL', key('visits'), id)
    redis.call('ZREM', key('visiting'), id)
  else
    redis.call('HSET', key('visits'), id, cjson.encode(visit))
  end
  for _, dependent_id in ipairs(ids) do
    local dependent = load(dependent_id)
    spend_on(dependent or {})
    if dependent then
      visit_dependent(dependent, id, visit)
    end
  end
end

-- Goes on with the visits that are owed, within the budget. Returns whether any is left.
-- The latest goes first, so that a job's few dependents do not wait behind another's thousands.
local function visit_dependents()
  while true do
    local id = redis.call('ZRANGE', key('visiting'), -1, -1)[1]
    if not id or budget_spent() then
      return id ~= nil
    end
    visit_page(id)
  end
end
