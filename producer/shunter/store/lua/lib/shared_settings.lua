-- The settings that hold for the whole fleet, merged from what the live workers have published: limits and pools.
-- uses: hosts

local LIMIT_NUMBERS = { 'weight', 'max_running', 'daily_cost_usd', 'daily_tokens' }

-- The lowest value holds, so a worker that sets no limit cannot lift another's.
local function merge_limits(merged, published)
  for name, settings in pairs(published or {}) do
    merged[name] = merged[name] or {}
    for _, field in ipairs(LIMIT_NUMBERS) do
      if type(settings[field]) == 'number' then
        merged[name][field] = math.min(settings[field], merged[name][field] or math.huge)
      end
    end
  end
end

-- Workers may have different accounts, so a pool has every member that any of them names.
local function merge_pools(merged, published)
  for name, members in pairs(published or {}) do
    merged[name] = merged[name] or {}
    for _, member in ipairs(members) do
      if not contains(merged[name], member) then
        table.insert(merged[name], member)
      end
    end
  end
end

local function store_shared_settings(announcer)
  local catalog = announcer.catalog
  local has_some = next(catalog.tenants or {}) or next(catalog.backend_limits or {}) or next(catalog.pools or {})
  if not has_some and redis.call('EXISTS', key('tenants'), key('backend_limits'), key('pools')) == 0 then
    return
  end
  local names = live_worker_names()
  table.sort(names)
  local tenants, backend_limits, pools = {}, {}, {}
  for _, name in ipairs(names) do
    local worker = load_worker(name)
    if worker then
      merge_limits(tenants, worker.catalog.tenants)
      merge_limits(backend_limits, worker.catalog.backend_limits)
      merge_pools(pools, worker.catalog.pools)
    end
  end
  redis.call('DEL', key('tenants'), key('backend_limits'), key('pools'))
  for name, settings in pairs(tenants) do
    redis.call('HSET', key('tenants'), name, cjson.encode(settings))
  end
  for name, limits in pairs(backend_limits) do
    redis.call('HSET', key('backend_limits'), name, cjson.encode(limits))
  end
  for name, members in pairs(pools) do
    redis.call('HSET', key('pools'), name, table.concat(members, ','))
  end
end
