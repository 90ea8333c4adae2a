-- Fixes where a job's work will be published, before its first agent starts. Returns the aim that holds: the first
-- ever offered, since the job's base commit goes with it.
-- uses: job approvals

local id = ARGV[1] -- the job's id
local publication = ARGV[2] -- its branch, base and any pull request, as JSON
local outbox = ARGV[3] -- its repository, in a form that can be part of a key
local needs_approval = ARGV[4] == '1' -- whether the repository asks for an operator's approval to publish

local job = load(id)
if not job then
  return publication
end
even_when_full()
if not job.outbox then
  save(job, { publication = publication, outbox = outbox })
end
if needs_approval then
  require_approval(job, 'publish')
end
return read_field(id, 'publication')
