-- Setting a job on its way: when it is submitted, is retried, or has waited.
-- uses: job send admission gates/dependency gates/delay

-- These depend on the job alone, so they are settled before a worker is troubled with it.
local QUEUE_GATES = { dependency_gate, delay_gate }

-- Queues a job, unless a gate holds it back.
local function start(job)
  if pass_gates(QUEUE_GATES, job, {}) then
    send(job, 'queued')
  end
end
