-- Holds a job while its tenant is at `max_running`, or has spent its `daily_cost_usd` or `daily_tokens`.
-- uses: job turns lines

local tenant_gate = {}

do
  local DAY_SECONDS = 86400
  local MEASURES = { 'cost_usd', 'tokens' }
  local today = math.floor(now / DAY_SECONDS)
  local spending = key('spent:' .. today)

  local function room_of(tenant)
    return { lines = { 'tenant_spent:' .. tenant, 'tenant_full:' .. tenant }, called = 'tenant:' .. tenant }
  end

  local function running_key(tenant)
    return key('running:tenant:' .. tenant)
  end

  -- The tenant's `limit` on running jobs, how many more are `free` to run, and the daily limit that is `spent`, if any.
  local function standing_of(tenant)
    local settings = turns.settings_of(tenant)
    local standing = { limit = settings.max_running, free = math.huge }
    if standing.limit then
      standing.free = standing.limit - redis.call('SCARD', running_key(tenant))
    end
    for _, measure in ipairs(MEASURES) do
      local cap = settings['daily_' .. measure]
      if cap and tonumber(redis.call('HGET', spending, measure .. '|' .. tenant) or 0) >= cap then
        standing.spent = string.format('daily_%s = %.14g', measure, cap)
      end
    end
    return standing
  end

  local function hold(job, standing)
    local tenant = job.tenant
    redis.call('SADD', key('held_tenants'), tenant)
    if standing.spent then
      local detail = 'tenant ' .. tenant .. ' has reached ' .. standing.spent
      park(job, { 'tenant_spent:' .. tenant }, 'tenant', detail, (today + 1) * DAY_SECONDS)
    else
      local detail = 'tenant ' .. tenant .. ' is at max_running = ' .. digits(standing.limit)
      park(job, { 'tenant_full:' .. tenant }, 'tenant', detail)
    end
  end

  -- Wakes as many jobs as may run, and has the rest say which limit holds them now.
  local function wake_tenant(tenant)
    if redis.call('EXISTS', key('tenant_spent:' .. tenant), key('tenant_full:' .. tenant)) == 0 then
      redis.call('SREM', key('held_tenants'), tenant)
      return
    end
    local standing = standing_of(tenant)
    local outdated_line = 'tenant_full:' .. tenant
    if not standing.spent then
      wake_for(room_of(tenant), standing.free, 'tenant ' .. tenant .. ' is within its limits')
      outdated_line = 'tenant_spent:' .. tenant
    end
    if standing.spent or standing.limit then
      take_from({ outdated_line }, math.huge, function(job)
        hold(job, standing)
      end)
    end
  end

  -- A sweeper of release 7963fd4 ends a lost worker's attempt without releasing it here.
  local function forget_ended_attempts(tenant)
    for _, id in ipairs(redis.call('SMEMBERS', running_key(tenant))) do
      if read_field(id, 'state') ~= 'running' then
        redis.call('SREM', running_key(tenant), id)
      end
    end
  end

  function tenant_gate.reached_daily_limit(tenant)
    return standing_of(tenant).spent
  end

  function tenant_gate.admit(job)
    if not job.tenant then
      return true
    end
    local standing = standing_of(job.tenant)
    -- A job that was woken for a backend's slot does not queue here again. Two jobs that each had one of the two
    -- reservations would otherwise give way to each other for ever.
    local may_run = standing.free >= 1 and (job.called or has_turn(job, room_of(job.tenant), standing.free))
    if may_run and not standing.spent then
      return true
    end
    hold(job, standing)
    return false
  end

  function tenant_gate.take(job)
    if job.tenant then
      redis.call('SADD', running_key(job.tenant), job.id)
    end
  end

  function tenant_gate.pass_on(job, reservation)
    if job.tenant and reservation == room_of(job.tenant).called then
      wake_tenant(job.tenant)
    end
  end

  function tenant_gate.release(job, plan)
    if not job.tenant then
      return
    end
    redis.call('SREM', running_key(job.tenant), job.id)
    for _, measure in ipairs(MEASURES) do
      local amount = plan.stats[measure .. '|' .. job.backend]
      if amount then
        redis.call('HINCRBYFLOAT', spending, measure .. '|' .. job.tenant, amount)
        redis.call('EXPIRE', spending, 2 * DAY_SECONDS)
      end
    end
    wake_tenant(job.tenant)
  end

  function tenant_gate.wake()
    for _, tenant in ipairs(redis.call('SMEMBERS', key('held_tenants'))) do
      forget_ended_attempts(tenant)
      wake_tenant(tenant)
    end
  end
end
