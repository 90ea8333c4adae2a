-- Gives a failed or cancelled job a new round of attempts, and resumes the jobs that failed because of it.
-- Returns {"ok", id}, or the name of a refusal and its subject.
-- uses: job dependencies revive dependents

local id = ARGV[1] -- the job's id
local detail = ARGV[2] -- for its history
local new_chain = ARGV[3] -- or "" to keep its own
local as_of = tonumber(ARGV[4]) -- a job that ended after this time is left alone; "" for any
-- For the jobs that resume: the new `chain`, whether all of them take it (`chain_all`), the `bulk` retry's name, and
-- the `tenant` that they must have.
local passed_on = cjson.decode(ARGV[5])

require_access()
local job = load(id)
if not job then
  return { 'missing', id }
end
if job.state ~= 'failed' and job.state ~= 'cancelled' then
  return { 'state', job.state }
end
if as_of and tonumber(read_field(id, 'ended')) > as_of then
  return { 'later', id }
end
local found = check_dependencies(job)
if found.failed and not job.publishing then -- work that is done needs no other job
  return { 'dependency', found.failed .. ' ' .. found.how }
end

if new_chain == '' then
  new_chain = job.chain
end
revive(job, detail, new_chain, passed_on)
visit_dependents()
return { 'ok', id }
