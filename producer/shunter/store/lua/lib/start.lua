-- Setting a job on its way: when it is submitted, is retried, or has waited.
-- uses: job send admission gates/publication gates/dependency gates/delay gates/approval gates/lock

-- These depend on no worker or backend, so they are settled before a worker is troubled with it.
local QUEUE_GATES = { publication_gate, dependency_gate, delay_gate, approval_gate, lock_gate }

-- Queues a job, unless a gate holds it back.
local function start(job)
  if pass_gates(QUEUE_GATES, job, {}) then
    send(job, 'queued')
  end
end
