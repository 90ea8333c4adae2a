-- Fair turns: which tenant is served next when several wait for the same thing (start-time fair queueing).
--
-- Each contest, such as the one for a backend's slots, has a clock, which is the start of the latest turn. A turn lasts
-- 1/weight, and a party's next one starts when its last one ends. None starts before the clock, so a party that was
-- idle has saved nothing up. The parties are the tenants, and NO_TENANT for all other jobs.
--
-- A tenant's job stands in a line as any job does, and in LINE@TENANT too. In the line itself its score is raised by
-- TENANTS_FROM. So the first job of any party is found with one read, however many are ahead of it, although release
-- 7963fd4 puts jobs in lines without knowing of this.
-- uses: common

local turns = { NO_TENANT = '-', TENANTS_FROM = 1e15 }

do
  local CLOCK = '*' -- no tenant has this name
  local FORGET_SECONDS = 86400
  local EPOCH_MICROSECONDS = 1.7e15 -- before any job that has a tenant or a lock

  -- The tenant's weight and limits, as announce.lua stored them.
  function turns.settings_of(tenant)
    return cjson.decode(redis.call('HGET', key('tenants'), tenant) or '{}')
  end

  -- A score that orders jobs by priority, then by the very microsecond of their creation.
  function turns.exact_place(job)
    return (9 - job.priority) * 9e14 + (job.created - EPOCH_MICROSECONDS)
  end

  function turns.own_line(line, tenant)
    return line .. '@' .. tenant
  end

  -- Adds a tenant's job to its own part of a line. Returns that part's name, which belongs in the job's `parked`.
  function turns.join(line, job)
    local own_line = turns.own_line(line, job.tenant)
    redis.call('ZADD', key(own_line), digits(turns.exact_place(job)), job.id)
    redis.call('SADD', key('tenants_in:' .. line), job.tenant)
    return own_line
  end

  -- The tenants that have a job in any of the lines.
  function turns.tenants_in(lines)
    local tenants, seen = {}, {}
    for _, line in ipairs(lines) do
      for _, tenant in ipairs(redis.call('SMEMBERS', key('tenants_in:' .. line))) do
        if redis.call('EXISTS', key(turns.own_line(line, tenant))) == 0 then
          redis.call('SREM', key('tenants_in:' .. line), tenant)
        elseif not seen[tenant] then
          seen[tenant] = true
          tenants[#tenants + 1] = tenant
        end
      end
    end
    return tenants
  end

  -- The first `count` jobs of a line that have no tenant.
  function turns.without_tenant(line, count)
    return redis.call('ZRANGEBYSCORE', key(line), '-inf', '(' .. digits(turns.TENANTS_FROM), 'LIMIT', 0, count)
  end

  local function stored_time(contest, member)
    return tonumber(redis.call('ZSCORE', key('turns:' .. contest), member) or 0)
  end

  -- Sorts the parties by when their next turns start.
  function turns.sort(contest, parties)
    local contest_clock = stored_time(contest, CLOCK)
    local starts = {}
    for _, party in ipairs(parties) do
      starts[party] = math.max(contest_clock, stored_time(contest, party))
    end
    table.sort(parties, function(one, other)
      if starts[one] == starts[other] then
        return one < other
      end
      return starts[one] < starts[other]
    end)
  end

  -- Gives the party a turn.
  function turns.charge(contest, party)
    local times = key('turns:' .. contest)
    local starts = math.max(stored_time(contest, CLOCK), stored_time(contest, party))
    local ends = starts + 1 / (turns.settings_of(party).weight or 1)
    redis.call('ZADD', times, stamp(starts), CLOCK, stamp(ends), party)
    redis.call('ZREMRANGEBYSCORE', times, '-inf', '(' .. stamp(starts))
    redis.call('EXPIRE', times, FORGET_SECONDS)
  end
end
