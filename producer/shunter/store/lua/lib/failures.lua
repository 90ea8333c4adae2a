-- The indexes of failed jobs. Each is one of the job's labels, so any release that removes the job clears them:
--
--   failure                  every job that is listed here
--   failed_as:CATEGORY       those that this category ended
--   acknowledged             those that an operator has acknowledged
--   unacknowledged:CATEGORY  the others. This index alone goes by when they failed, and not by when they were created
--
-- uses: job

-- Makes those indexes agree with the job's record. Safe to repeat.
local function index_failure(job)
  local labels = {}
  for _, name in ipairs(split(job.labels, '\n')) do
    local family = string.match(name, '^[^:]*')
    if family == 'failure' or family == 'failed_as' or family == 'acknowledged' or family == 'unacknowledged' then
      redis.call('ZREM', key('index:' .. name), job.id)
    else
      labels[#labels + 1] = name
    end
  end
  local function add(name, score)
    redis.call('ZADD', key('index:' .. name), score, job.id)
    labels[#labels + 1] = name
  end

  local failure, ended, acknowledged =
    unpack(redis.call('HMGET', key('job:' .. job.id), 'error', 'ended', 'acknowledged_ticket'))
  if job.state == 'failed' then
    local readable, fields = pcall(cjson.decode, failure)
    local category = readable and fields.category or 'unknown'
    redis.call('SADD', key('causes'), category)
    add('failure', job.created)
    add('failed_as:' .. category, job.created)
    if tonumber(acknowledged or '') == tonumber(job.ticket) then
      add('acknowledged', job.created)
    else
      add('unacknowledged:' .. category, ended or stamp(now))
    end
  end
  save(job, { labels = table.concat(labels, '\n') })
end
