-- Strays: agents that may still be running, since their worker fell silent and has not reported their end.
-- The job's field `strays` names those workers, one a line.
-- uses: job

local function strays_of(job)
  return split(read_field(job.id, 'strays') or '', '\n')
end

local function add_stray(job, worker)
  local workers = strays_of(job)
  workers[#workers + 1] = worker
  save(job, { strays = table.concat(workers, '\n') })
end

-- The worker is back, and its agent has ended. If a cancel left that in doubt, the history now settles it.
local function remove_stray(job, worker)
  local workers = strays_of(job)
  for place, stray in ipairs(workers) do
    if stray == worker then
      table.remove(workers, place)
      save(job, { strays = table.concat(workers, '\n') })
      if job.state == 'cancelled' then
        note(job, 'agent_gone', 'worker ' .. worker .. ' is back, and its agent has ended')
      end
      return
    end
  end
end

-- What a cancelled job's error has to add; "" if every agent is known to be gone.
local function doubt_about_agents(job)
  local workers = strays_of(job)
  if #workers == 0 then
    return ''
  end
  return '. Its agent is not confirmed gone: worker ' .. table.concat(workers, ', ')
    .. ' stopped answering, and if it is only cut off, the agent runs on for up to outage_seconds'
end
