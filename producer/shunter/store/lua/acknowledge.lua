-- Notes that an operator has seen a job's failure. That holds for this failure only, since it names the job's ticket.
-- Returns {"ok", id}, or the name of a refusal and its subject.
-- uses: job failures

local id = ARGV[1] -- the job's id
local by = ARGV[2] -- who acknowledges it
local as_of = tonumber(ARGV[3]) -- a failure after this time is left alone; "" for any

local job = load(id)
if not job then
  return { 'missing', id }
end
if job.state ~= 'failed' then
  return { 'state', job.state }
end
if as_of and tonumber(read_field(id, 'ended')) > as_of then
  return { 'later', id }
end
if read_field(id, 'acknowledged_ticket') == job.ticket then
  return { 'already', read_field(id, 'acknowledged_by') }
end
even_when_full()
local fields = { acknowledged_ticket = job.ticket, acknowledged_by = by, acknowledged_at = stamp(now) }
note(job, 'acknowledged', 'by ' .. by, fields)
index_failure(job)
return { 'ok', id }
