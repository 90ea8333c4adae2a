-- Setting a job on its way: when it is submitted, is retried, or has waited.
-- uses: job send admission gates/dependency gates/delay

-- These depend on the job alone, so they are settled before a worker is troubled with it.
local QUEUE_GATES = { dependency_gate, delay_gate }
local MOST_STARTED_AT_ONCE = 100

-- Queues a job, unless a gate holds it back.
local function start(job)
  if pass_gates(QUEUE_GATES, job, {}) then
    send(job, 'queued')
  end
end

-- Starts the jobs that an ending has woken. Whatever this leaves is already due, so the sweeper gets to it.
local function start_dependents(ids)
  for i = 1, math.min(#ids, MOST_STARTED_AT_ONCE) do
    start(load(ids[i]))
  end
end
