-- Takes one step through the jobs that have ended since the last call, and lists the failures among them, which a
-- worker of release 7963fd4 does not do. It takes no arguments.
-- Returns "more", "done", or "astray" if the lists are still wrong, as they are after that release has retried a job.
-- uses: job failures walk

local ids, last = members_after('ended', redis.call('HGET', key('indexed'), 'ended') or '0', 300)
if #ids > 0 then
  even_when_full()
  for _, id in ipairs(ids) do
    if redis.call('ZSCORE', key('index:state:failed'), id) and job_exists(id) then
      index_failure(load(id))
    end
  end
  redis.call('HSET', key('indexed'), 'ended', last)
  if redis.call('ZCOUNT', key('ended'), '(' .. last, '+inf') > 0 then
    return 'more'
  end
end
if redis.call('ZCARD', key('index:failure')) ~= redis.call('ZCARD', key('index:state:failed')) then
  return 'astray'
end
return 'done'
