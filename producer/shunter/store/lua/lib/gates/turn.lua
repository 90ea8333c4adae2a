-- Shares workers among tenants. Celery's lanes know only priority and age, so a message may bring a job whose party is
-- not next (see turns.lua). That job is put back, and the next party's first job is called to the front of the most
-- urgent lane, with `turn` set. Every queued job has a message at all times, so no slot idles for the sake of a share.
--
-- The parties compete for all the queues of the claiming worker together. It reads `claim.worker`.
-- uses: job send hosts turns budget admission claim_gates

local turn_gate = {}

do
  local LOOK_AHEAD = 10 -- a party whose first jobs are all held back loses this turn, so that a claim stays short

  -- The host gate would move a job that this worker cannot serve. Here it is only passed over.
  local GATES_ON_ANY_HOST = {}
  for _, gate in ipairs(CLAIM_GATES) do
    if gate ~= host_gate then
      GATES_ON_ANY_HOST[#GATES_ON_ANY_HOST + 1] = gate
    end
  end

  -- The lanes of these queues, detours included, that hold a job with no tenant. The most urgent comes first.
  local function lanes_without_tenant(queues)
    local lanes = {}
    for _, lane in ipairs(redis.call('SMEMBERS', key('lanes'))) do
      local queue = string.match(lane, '^shunter%.([%w._-]+)')
      if contains(queues, queue) and turns.without_tenant('sent:' .. lane, 1)[1] then
        lanes[#lanes + 1] = lane
      end
    end
    table.sort(lanes, function(one, other)
      return priority_in_lane({ lane = one }) < priority_in_lane({ lane = other })
    end)
    return lanes
  end

  -- Who waits for the worker, in the order of their turns. Nil if nobody has to share it.
  local function contest_for(worker, own_party)
    local contest = { name = 'workers:' .. table.concat(worker.queues, ','), lines = {} }
    for i, queue in ipairs(worker.queues) do
      contest.lines[i] = 'queued:' .. queue
    end
    local parties = turns.tenants_in(contest.lines)
    if #parties == 0 then
      return nil
    end
    contest.lanes = lanes_without_tenant(worker.queues)
    if #contest.lanes > 0 then
      parties[#parties + 1] = turns.NO_TENANT
    end
    if own_party and not contains(parties, own_party) then
      parties[#parties + 1] = own_party
    end
    if #parties == 1 then
      return nil
    end
    turns.sort(contest.name, parties)
    contest.parties = parties
    return contest
  end

  -- The ids of the party's first queued jobs, the most urgent first.
  local function first_ids(contest, party)
    local ids = {}
    if party == turns.NO_TENANT then
      for _, lane in ipairs(contest.lanes) do
        for _, id in ipairs(turns.without_tenant('sent:' .. lane, LOOK_AHEAD - #ids)) do
          ids[#ids + 1] = id
        end
      end
      return ids
    end
    local places = {}
    for _, line in ipairs(contest.lines) do
      local rows = redis.call('ZRANGE', key(turns.own_line(line, party)), 0, LOOK_AHEAD - 1, 'WITHSCORES')
      for i = 1, #rows, 2 do
        ids[#ids + 1] = rows[i]
        places[rows[i]] = tonumber(rows[i + 1])
      end
    end
    table.sort(ids, function(one, other)
      return places[one] < places[other]
    end)
    return ids
  end

  -- A job that a gate holds back begins its wait here, and so costs its party no turn.
  local function could_start(job, worker, claim)
    local trial = { worker = claim.worker, guarded_repos = claim.guarded_repos }
    if not admitted_by(GATES_ON_ANY_HOST, job, trial) then
      return false
    end
    local needs = needs_of(job, trial.backend.name)
    return not (lack_of(worker, needs) and who_can_serve(job.queue, needs))
  end

  local function first_that_could_start(contest, party, worker, claim)
    for _, id in ipairs(first_ids(contest, party)) do
      if budget_spent() then
        return nil
      end
      local job = load(id)
      if job and job.state == 'queued' and not job.turn and (job.tenant or turns.NO_TENANT) == party then
        spend_on(job)
        if could_start(job, worker, claim) then
          return job
        end
      end
    end
    return nil
  end

  -- Gives the next turn. Returns the job that is to have it, or nil if it goes to `own_party` or to nobody.
  local function give_turn(claim, own_party)
    local worker = load_worker(claim.worker)
    local contest = worker and contest_for(worker, own_party)
    if not contest then
      return nil
    end
    for _, party in ipairs(contest.parties) do
      local job = nil
      if party ~= own_party then
        job = first_that_could_start(contest, party, worker, claim)
      end
      if job or party == own_party then
        turns.charge(contest.name, party)
        return job
      end
    end
    return nil
  end

  local function call_to_front(job)
    job.turn = 1
    put_in_front(job, lane_for(job.queue, 0), 0)
  end

  function turn_gate.admit(job, claim)
    if job.turn then
      return true
    end
    local next_job = give_turn(claim, job.tenant or turns.NO_TENANT)
    if not next_job then
      return true
    end
    local priority = priority_in_lane(job)
    put_in_front(job, job.lane or lane_for(job.queue, priority), priority)
    call_to_front(next_job)
    claim.called_another = true
    return false
  end

  -- For a claim that started nothing. The worker's slot is still free, and it must not have to work through a flood of
  -- held jobs or stale messages before another party's job reaches it.
  function turn_gate.call_next(claim)
    if claim.called_another or claim.put_back then
      return
    end
    local next_job = give_turn(claim)
    if next_job then
      call_to_front(next_job)
    end
  end
end
