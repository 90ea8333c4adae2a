-- Takes a line's most overdue publication. It falls due again when the lease is up, in case this worker dies.
-- Returns the job's id, or nil.
-- uses: job ending publications

local line = ARGV[1] -- the line, as publication_lines.lua names it
local outbox = ARGV[2] -- the line's repository
local token = ARGV[3] -- the lease token that the caller chose
local lease_seconds = ARGV[4] -- how long the lease lasts unless it is renewed
local needs_approval = ARGV[5] == '1' -- whether the caller's settings ask for an operator's approval to publish

local BATCH = 20

if redis.call('EXISTS', key('forge_limit:' .. outbox)) == 1 then
  return nil
end
even_when_full()
for _, id in ipairs(due_in(line, now, BATCH)) do
  local job = load(id)
  if job and needs_approval then
    require_approval(job, 'publish')
  end
  if not job or job.reason ~= 'publication' then -- someone changed the record by hand
    redis.call('ZREM', key(line), id)
  elseif job.cancel then -- the worker that was asked to stop has died
    give_up(job, 'cancelled', job.cancel)
  elseif lacks_approval(job, 'publish') then
    hold_for_approval(job, 'publish')
  else
    save(job, { lease = token, wait_until = '', publication_tries = read_field(id, 'publication_tries') + 1 })
    schedule_publication(job, now + lease_seconds)
    return id
  end
end
return nil
