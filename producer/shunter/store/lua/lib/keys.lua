-- Every Redis key of store format 1, and what it holds. All begin with "shunter:".
--
--   format             string  the store's format version
--   job:ID             hash    the job record (see records.py for its fields)
--   log:ID:N           zset    attempt N's output, as "OFFSET:STREAM:TEXT" by offset
--   part:ID:NAME       string  a named part of the job, while it is in Redis (see parts.py)
--   dependents:ID      set     the jobs that wait for this one
--   visits             hash    how far the visit to an ended or retried job's dependents has come (see dependents.lua)
--   visiting           zset    those jobs, by when the visit became due
--   ids                zset    every job id, in lexical order, to resolve prefixes
--   index:LABEL        zset    jobs by creation time; LABEL is "all", "state:failed", "tag:x", ...
--   index:ids_of:NAME  zset    a tenant's jobs in lexical order. It is one of their labels, so any release clears it
--   causes             set     the categories that have ended a job; failures.lua has their indexes
--   indexed            hash    the times, `created` and `ended`, up to which jobs are known to have all of their labels
--   retry:NAME:chosen  hash    while a bulk retry with a chain lasts: its jobs
--   retry:NAME:resumed set     while a bulk retry lasts: the jobs that have resumed because of it
--   batch:ID           hash    a batch (see batches.py for its fields); its jobs are in index:batch:ID
--   batches            zset    every batch, by creation time
--   batch_ids          zset    the same in lexical order, to resolve prefixes
--   batches:unnoticed  set     the batches whose end nobody has yet acted on
--   key:KEY            string  the job that owns an idempotency key; a tenant's KEY begins with its name and a tab
--   flight:HASH        string  the unfinished job that identical requests share
--   created            string  the latest creation time in microseconds, which keeps those times unique
--   due                zset    every unfinished job, by when the sweeper must next look at it
--   ended              zset    every ended job, by when it ended
--   retention          string  for how many seconds those are kept, which a one-off command never lowers
--   position           string  a counter that numbers Celery messages
--   sent:LANE          zset    queued jobs, by the position of their message in that Celery list
--   lanes              set     the lanes that have such jobs
--   detours            zset    lanes that only some workers read, by when each was last in use (see detours.lua)
--   features:NEEDS     zset    jobs waiting for a worker that has their features, most urgent first
--   unsupported        set     the names of those lines
--   backend:NAME       hash    a backend's shared health (see health.lua for its fields)
--   running:NAME       set     the jobs that hold one of the backend's slots
--   closed:NAME        zset    jobs waiting for the backend to reopen, most urgent first
--   full:NAME          zset    jobs waiting for one of its slots, most urgent first
--   fallback:NAME      zset    those of them that have another backend to fall back to
--   called:NAME        zset    jobs sent off to take a free slot or to probe, by when that reservation lapses
--   backends           set     every backend that has any of the keys above
--   pools              hash    each pool's members, as the live workers name them
--   tenants            hash    each tenant's weight and limits, as JSON: the lowest among the live workers
--   backend_limits     hash    the same for each backend that has a daily limit
--   queued:Q@TENANT    zset    a tenant's queued jobs that have not been given a turn, most urgent first
--   LINE@TENANT        zset    its jobs in a waiting line, such as full:NAME (see turns.lua)
--   tenants_in:LINE    set     the tenants that have such a part of a line, or of queued:Q
--   turns:CONTEST      zset    when each party's next turn starts, for some queues' workers or for some lines
--   running:tenant:T   set     a tenant's running jobs; called:tenant:T is as for a backend
--   tenant_full:T      zset    its jobs that `max_running` holds
--   tenant_spent:T     zset    its jobs that a daily limit holds
--   held_tenants       set     the tenants that have either line
--   spent:DAY          hash    what each tenant spent in one UTC day, as "tokens|T" and "cost_usd|T"
--   locks              hash    the job that owns each lock, by the lock's id, which is "TENANT:NAME"
--   lock:ID            zset    the jobs that wait for it, most urgent first
--   locks:due          zset    the locks, by when the sweeper must next see if they are free
--   webhooks           zset    ended jobs whose webhook is undelivered, by when to try next
--   webhooks:ORIGIN    zset    those of them that go to one receiver, such as "https://ci.example.com"
--   receivers          set     the origins that have such a line
--   schedule:NAME      hash    a schedule (see schedules.lua for its fields)
--   schedules          zset    their names, in lexical order
--   schedules:due      zset    those that are not paused, by when a worker must next look at them
--   schedules:failing  set     those whose latest firing failed
--   publications:Q:R   zset    jobs of queue Q and repository R whose work is to be published, by when to try next
--   outboxes           set     the names of those lines
--   forge_limit:R      string  exists for as long as the repository's forge has asked to be left alone
--   workers            hash    what each worker published about itself
--   alive              zset    workers, by when they count as gone
--   faults:WORKER      hash    what failed attempts have shown that its host cannot serve (see hosts.lua)
--   catalog            string  what the latest worker published, for when none is alive
--   stats              hash    counters that only grow (see counters.py)
--   errors:HOUR        hash    failures in one hour, counted, with an example of each kind
--   usage:DAY          hash    tokens and cost in one UTC day
--   breakdown:DAY      hash    the same by backend, tenant and repository, with how the attempts went
--   periods            zset    the errors:, usage: and breakdown: keys, by when their period ends
--   tenant:NAME:KEY    -       a tenant's part of stats, of one of those keys, or of batches, batch_ids or schedules
--   archive:locations  hash    where each archive is, as JSON with no credential, by its short name
--   archive:status     hash    the cursors `logs` and `records`, the latest mover's settings, and the latest errors
--   archive:queue      zset    ended jobs that have bulk to move, by when a worker may next take them
--   archive:erasures   zset    removed jobs that still have objects in an archive, by when to try next
--   archive:erasing    hash    for each of those, the short names of its archives
--   archive:writing    zset    those of them that were being moved, by when that move is surely over
--   notify             hash    what the fleet has told its operators (see notifications.py for its fields)
--   notify:receivers   zset    the ids of the workers' [notify] URLs, by when a worker last had each
--   notify:outbox:ID   zset    the messages that one of them is owed, as "NUMBER:JSON" by number
--   notify:receiver:ID hash    how the tries at its oldest message are going
--   logout:SESSION     string  a dashboard session that was ended; it expires when the session would have
--   nothing            -       never exists; a write to it changes nothing, which helps when Redis is full
--
-- The id of each job that changes is published on the channel "shunter:changes".
--
-- Celery's own lists ("lanes") are named "shunter.QUEUE", with a suffix for each priority. The answer to a
-- `shunter.submit` task is in "celery-task-meta-TASK", where Celery's Redis result backend looks for it.

local FORMAT = '1'

local function key(name)
  return 'shunter:' .. name
end

-- Every script begins with this check, so none touches a store that it would misread.
local stored_format = redis.call('GET', key('format'))
if stored_format and stored_format ~= FORMAT then
  return redis.error_reply('SHUNTER_FORMAT ' .. stored_format)
end
