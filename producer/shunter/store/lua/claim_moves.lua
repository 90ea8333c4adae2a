-- Takes jobs that have bulk due for the archive. Returns whether there may be more (1 or 0), then for each job what
-- `Move` in moves.py holds.
--
-- Ending a job tells the archive nothing. Two cursors follow the `ended` index instead, one for logs and one for
-- records, so they also find jobs that an earlier release ended, or that ended before there was an archive.
-- uses: job parts

local most = tonumber(ARGV[1]) -- how many jobs to take; with 0, it only records the backlog
local after_seconds = ARGV[2] -- how long after its end a job's record is due
local lease_seconds = ARGV[3] -- how long the caller has for a move
local location = ARGV[4] -- the short name of the caller's archive
local description = ARGV[5] -- where that is

local BATCH = 100
local MOST_DOUBLINGS = 6
local status = key('archive:status')
local more = 0

-- Queues the next jobs that ended at least `age_seconds` ago.
local function advance(cursor, age_seconds)
  -- The bound in `now` is for a clock that was set back.
  local from = stamp(math.min(redis.call('HGET', status, cursor) or 0, now))
  local upto = stamp(now - age_seconds)
  local rows = redis.call('ZRANGEBYSCORE', key('ended'), '(' .. from, '(' .. upto, 'WITHSCORES', 'LIMIT', 0, BATCH)
  if #rows == 0 then
    if tonumber(from) < tonumber(redis.call('HGET', status, cursor) or 0) then
      redis.call('HSET', status, cursor, from)
    end
    return
  end
  local last = stamp(rows[#rows])
  if #rows == 2 * BATCH then -- jobs that ended together must not be parted by the batch's end
    rows = redis.call('ZRANGEBYSCORE', key('ended'), '(' .. from, last, 'WITHSCORES')
    more = 1
  end
  for i = 1, #rows, 2 do
    if job_exists(rows[i]) then
      queue_move(rows[i], rows[i + 1] + age_seconds)
    end
  end
  redis.call('HSET', status, cursor, last)
end

local function names_due(id)
  local record = key('job:' .. id)
  local ended_at = tonumber(read_field(id, 'ended'))
  local record_is_due = ended_at <= math.max(now - after_seconds, redis.call('HGET', status, 'records') or 0)
  local due = {}
  local function add(name, is_there)
    if is_there and not read_field(id, 'archived:' .. name) then
      due[#due + 1] = name
    end
  end
  local function add_field(name)
    add(name, record_is_due and redis.call('HSTRLEN', record, name) > SMALL_BYTES)
  end

  for number = 1, tonumber(read_field(id, 'attempts')) do
    add('log:' .. number, redis.call('EXISTS', key('log:' .. id .. ':' .. number)) == 1)
    add_field('outcome:' .. number)
  end
  for _, name in ipairs({ 'prompt', 'spec', 'result' }) do
    add_field(name)
  end
  for _, name in ipairs(fields_under(id, 'part:')) do
    add('part:' .. name, record_is_due or read_field(id, 'part:' .. name) == 'at_end')
  end
  return due
end

local function references(id)
  local found = {}
  for _, name in ipairs(fields_under(id, 'archived:')) do
    found[#found + 1] = read_field(id, 'archived:' .. name)
  end
  return found
end

-- Before anything is written there, so that removing the job erases it even if this move is never committed.
local function note_location(id)
  local locations = read_field(id, 'locations')
  if not locations then
    redis.call('HSET', key('job:' .. id), 'locations', location)
  elseif not string.find(locations, location, 1, true) then
    redis.call('HSET', key('job:' .. id), 'locations', locations .. ',' .. location)
  end
end

local function claim(id)
  local record = key('job:' .. id)
  if not read_field(id, 'ended') then -- it was retried, and the cursors find it when it ends again
    unqueue_move(id)
    return nil
  end
  local due = names_due(id)
  local tidy = redis.call('HEXISTS', record, 'untidy')
  if #due == 0 and tidy == 0 then
    unqueue_move(id)
    return nil
  end
  -- Each claim that lapses doubles the next lease, or two workers on a slow link would take turns for ever.
  local doublings = math.min(redis.call('HINCRBY', record, 'move_tries', 1) - 1, MOST_DOUBLINGS)
  local lapses_at = stamp(now + lease_seconds * 2 ^ doublings)
  redis.call('ZADD', key('archive:queue'), lapses_at, id)
  redis.call('HSET', record, 'untidy', 1)
  redis.call('HDEL', record, 'move_again')
  note_location(id)
  return { id, redis.call('HINCRBY', record, 'moves', 1), read_field(id, 'ticket'), due, references(id), tidy }
end

even_when_full()
redis.call('HSETNX', key('archive:locations'), location, description)
if redis.call('HGET', status, 'after_seconds') ~= after_seconds or redis.call('HGET', status, 'location') ~= location then
  redis.call('HSET', status, 'after_seconds', after_seconds, 'location', location)
end
if redis.call('ZCOUNT', key('archive:queue'), '-inf', stamp(now)) < BATCH then
  advance('logs', 0)
  advance('records', after_seconds)
end

local reply = {}
local ids = due_in('archive:queue', now, BATCH)
for _, id in ipairs(ids) do
  if #reply == most then
    break
  end
  reply[#reply + 1] = claim(id)
end
if most == 0 then
  more = 0
elseif #reply == most or #ids == BATCH then
  more = 1
end
return { more, unpack(reply) }
