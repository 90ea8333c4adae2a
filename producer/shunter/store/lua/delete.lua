-- Removes an ended job that no unfinished job needs. Returns "ok", the name of a refusal or "undecided" (ask
-- again), and its subject.
-- uses: job removal

local id = ARGV[1] -- the job's id
local check_only = ARGV[2] == '1' -- whether only to say if it could be removed

local job = load(id)
if not job then
  return { 'missing', '' }
end
if not has_ended(id, job.state) then
  return { 'unfinished', job.state }
end
even_when_full()
local dependent, undecided = unfinished_dependent(id)
if undecided then
  return { 'undecided', '' }
end
if dependent then
  return { 'needed', dependent }
end
if not check_only then
  remove(job)
end
return { 'ok', '' }
