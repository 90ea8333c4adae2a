-- Stopping a job's deadline while it, or a job that it waits for, awaits an operator's approval.
-- Its dependents are visited each time, so the stop reaches all the jobs after it and so does its end.
-- uses: job ending

local deadlines = {}

-- No sweeper of any release looks at the job meanwhile, so it cannot expire.
function deadlines.stop(job)
  local never = now + 100 * 366 * 86400
  redis.call('ZADD', key('due'), stamp(never), job.id)
  if not job.awaits_since then
    save(job, { awaits_since = stamp(now) })
    owe_visit(job)
  end
end

-- Gives the job back the time for which its deadline was stopped, if it was.
function deadlines.restart(job)
  if job.awaits_since then
    save(job, { deadline = stamp(job.deadline + now - job.awaits_since), awaits_since = false })
    owe_visit(job)
  end
end

-- Whether any job that this one waits for has its deadline stopped.
function deadlines.stopped_upstream(job)
  for _, id in ipairs(upstream_ids(job)) do
    if read_field(id, 'awaits_since') and read_field(id, 'state') == 'waiting' then
      return true
    end
  end
  return false
end
