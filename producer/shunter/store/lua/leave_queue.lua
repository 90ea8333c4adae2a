-- Moves a batch of the unfinished jobs of a private queue, whose worker has left, to `default`.
-- Returns the cursor of the next batch, or nil after the last.
-- uses: job send publications private_queues

local queue = ARGV[1]
local cursor = ARGV[2] -- the creation time at which the batch before stopped; 0 at first

local BATCH = 100

even_when_full()
local ids = redis.call('ZRANGEBYSCORE', key('index:queue:' .. queue), '(' .. cursor, '+inf', 'LIMIT', 0, BATCH)
for _, id in ipairs(ids) do
  local job = load(id)
  if job then
    cursor = job.created
    local has_moved = UNFINISHED[job.state] and leave_private_queue(job)
    if has_moved and job.state == 'queued' then
      send(job, 'queued', 'on queue default, as its command has ended')
    elseif has_moved and job.reason == 'publication' then -- each queue has lines of its own
      owe_publication(job)
    end
  end
end
return #ids == BATCH and cursor ~= ARGV[2] and cursor
