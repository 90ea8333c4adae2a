-- Cancels a job. A running one is only marked: its worker ends the agent and records that.
-- ARGV: job id, message. Returns the record, or nil if there is none.
-- uses: job send ending

local job = load(ARGV[1])
if not job then
  return nil
end
even_when_full()
if job.state == 'running' then
  if not job.cancel then
    note(job, 'cancel_requested', ARGV[2], { cancel = ARGV[2] })
  end
elseif not ENDED[job.state] then
  release(give_up(job, 'cancelled', ARGV[2]))
end
return dump(job.id)
