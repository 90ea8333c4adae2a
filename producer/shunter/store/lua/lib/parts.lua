-- A job's bulk: its named parts (see parts.py), and what of it is in the archive. records.py describes the fields.
-- uses: job

-- A value of up to this size stays in Redis. Keep it equal to SMALL_BYTES in archive/stand_ins.py.
local SMALL_BYTES = 1024

local function part_key(id, name)
  return key('part:' .. id .. ':' .. name)
end

-- What follows `prefix` in the names of the job's fields that start with it.
local function fields_under(id, prefix)
  local names = {}
  for _, field in ipairs(redis.call('HKEYS', key('job:' .. id))) do
    if string.sub(field, 1, #prefix) == prefix then
      names[#names + 1] = string.sub(field, #prefix + 1)
    end
  end
  return names
end

-- Puts an ended job in line for a move. One that is in line already keeps its place.
local function queue_move(id, due_at)
  if redis.call('ZADD', key('archive:queue'), 'NX', stamp(due_at), id) == 1 then
    redis.call('HSET', key('job:' .. id), 'move_due', stamp(due_at))
  else -- a move that is under way was claimed before this fell due
    redis.call('HSET', key('job:' .. id), 'move_again', 1)
  end
end

local function unqueue_move(id)
  redis.call('ZREM', key('archive:queue'), id)
  redis.call('HDEL', key('job:' .. id), 'move_due', 'move_tries', 'move_again')
end

-- After a change to a part: a move that is under way has copied the old one, and the archive may hold an older.
local function part_changed(id, name)
  local record = key('job:' .. id)
  if redis.call('HDEL', record, 'archived:part:' .. name) == 1 then
    redis.call('HSET', record, 'untidy', 1)
  end
  if read_field(id, 'moves') then
    redis.call('HINCRBY', record, 'moves', 1)
  end
  if read_field(id, 'ended') and redis.call('EXISTS', key('archive:locations')) == 1 then
    queue_move(id, now)
  end
end

-- Sets a part, or adds to its end. `moves` is "at_end" or "with_record".
local function write_part(id, name, moves, data, append)
  if append then
    redis.call('APPEND', part_key(id, name), data)
  else
    redis.call('SET', part_key(id, name), data)
  end
  redis.call('HSET', key('job:' .. id), 'part:' .. name, moves)
  part_changed(id, name)
end

local function drop_part(id, name)
  redis.call('UNLINK', part_key(id, name))
  redis.call('HDEL', key('job:' .. id), 'part:' .. name)
  part_changed(id, name)
end
