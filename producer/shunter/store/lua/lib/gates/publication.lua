-- Sends a job whose work is done to be published, so that no retry pays for an agent again.
-- It is a claim gate too, since a producer of release 7963fd4 queues whatever it retries.
-- uses: publications

local publication_gate = {}

function publication_gate.admit(job)
  if not job.publishing then
    return true
  end
  owe_publication(job)
  return false
end
