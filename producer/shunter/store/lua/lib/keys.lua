-- Every Redis key of store format 1, and what it holds. All begin with "shunter:".
--
--   format             string  the store's format version
--   job:ID             hash    the job record (see records.py for its fields)
--   log:ID:N           zset    attempt N's output, as "OFFSET:STREAM:TEXT" by offset
--   dependents:ID      set     the jobs that wait for this one
--   ids                zset    every job id, in lexical order, to resolve prefixes
--   index:LABEL        zset    jobs by creation time; LABEL is "all", "state:failed", "tag:x", ...
--   key:KEY            string  the job that owns an idempotency key
--   flight:HASH        string  the unfinished job that identical requests share
--   created            string  the latest creation time in microseconds, which keeps those times unique
--   due                zset    every unfinished job, by when the sweeper must next look at it
--   ended              zset    every ended job, by when it ended
--   position           string  a counter that numbers Celery messages
--   sent:LANE          zset    queued jobs, by the position of their message in that Celery list
--   lanes              set     the lanes that have such jobs
--   backend:NAME       hash    shared health: closed, message, reopens_at, probe_at, probe, streak, paused,
--                              limit, limit_by
--   running:NAME       set     the jobs that hold one of the backend's slots
--   closed:NAME        zset    jobs waiting for the backend to reopen, most urgent first
--   full:NAME          zset    jobs waiting for one of its slots, most urgent first
--   called:NAME        zset    jobs sent off to take a free slot or to probe, by when that reservation lapses
--   backends           set     every backend that has any of the keys above
--   webhooks           zset    ended jobs whose webhook is undelivered, by when to try next
--   webhooks:ORIGIN    zset    those of them that go to one receiver, such as "https://ci.example.com"
--   receivers          set     the origins that have such a line
--   workers            hash    what each worker published about itself
--   alive              zset    workers, by when they count as gone
--   catalog            string  what the latest worker published, for when none is alive
--   stats              hash    counters that only grow (see counters.py)
--   errors:HOUR        hash    failures in one hour, counted, with an example of each kind
--   usage:DAY          hash    tokens and cost in one UTC day
--   periods            zset    the errors: and usage: keys, by when their period ends
--
-- Celery's own lists ("lanes") are named "shunter.QUEUE", with a suffix for each priority. The answer to a
-- `shunter.submit` task is in "celery-task-meta-TASK", where Celery's Redis result backend looks for it.

local FORMAT = '1'

local function key(name)
  return 'shunter:' .. name
end

local stored_format = redis.call('GET', key('format'))
if stored_format and stored_format ~= FORMAT then
  return redis.error_reply('SHUNTER_FORMAT ' .. stored_format)
end

-- Redis's clock is the only one that leases and waits are measured on.
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6

local function stamp(seconds)
  return string.format('%.6f', seconds)
end

local function split(text, separator)
  local parts = {}
  for part in string.gmatch(text or '', '[^' .. (separator or ',') .. ']+') do
    parts[#parts + 1] = part
  end
  return parts
end

local function due_in(name, moment, limit)
  return redis.call('ZRANGEBYSCORE', key(name), '-inf', stamp(moment), 'LIMIT', 0, limit)
end

-- A full Redis refuses a script only at its first write, and never refuses DEL. Scripts that save paid work or
-- free memory call this first. The others are refused whole.
local function even_when_full()
  redis.call('DEL', key('nothing'))
end
