-- Takes removed jobs whose objects are still in the archive, and returns their ids. Unless settled, they fall due again.

local most = ARGV[1] -- how many

local AGAIN_SECONDS = 5

local ids = due_in('archive:erasures', now, most)
if #ids > 0 then
  even_when_full()
end
for _, id in ipairs(ids) do
  redis.call('ZADD', key('archive:erasures'), stamp(now + AGAIN_SECONDS), id)
end
return ids
