-- The one way in which a schedule makes a job.
-- uses: schedules submission

local MOST_GOING = 50 -- only `overlap = "allow"` and runs that someone asked for come near it

-- Stores the job that begins at ARGV[first] as the schedule's latest run, and returns its record.
-- `tick` is nil for a run that someone asked for.
local function store_run(name, first, tick)
  local status, record = unpack(submit_jobs('store', first))
  if status ~= 'ok' then -- nothing was written, and the tick must not pass for fired
    error({ err = 'The job was refused: ' .. status })
  end
  local job_id = cjson.decode(ARGV[first]).id
  local going = unfinished_runs(name)
  table.insert(going, 1, job_id)
  local last_run = cjson.encode({ at = stamp(now), tick = tick, job_id = job_id })
  local listed = table.concat(going, ',', 1, math.min(#going, MOST_GOING))
  redis.call('HSET', schedule_key(name), 'last_run', last_run, 'going', listed)
  redis.call('HINCRBY', schedule_key(name), 'runs', 1)
  clear_schedule_error(name)
  return record
end
