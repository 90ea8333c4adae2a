-- Takes one step through an index, and lists anew each of its jobs that another index lacks.
-- Returns where to go on, or "" at the end.
-- uses: job failures walk

local walked = ARGV[1] -- a label
local other = ARGV[2] -- the label that should have the same jobs
local after = ARGV[3] -- where the step before stopped

even_when_full()
local ids, last = members_after('index:' .. walked, after, 300)
for _, id in ipairs(ids) do
  if not redis.call('ZSCORE', key('index:' .. other), id) then
    local job = load(id)
    if job then
      index_failure(job)
    else -- someone deleted the record by hand
      redis.call('ZREM', key('index:' .. walked), id)
    end
  end
end
if #ids == 0 then
  return ''
end
return last
