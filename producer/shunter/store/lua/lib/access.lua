-- What the store asks of a Redis ACL. Redis cannot undo a script's writes, so a script that writes checks first.
-- uses: keys

-- Each command that a script runs on the store's keys, with the least number of arguments that follow the key.
local STORE_COMMANDS = {
  APPEND = 1, DEL = 0, EXISTS = 0, EXPIRE = 1, GET = 0, GETRANGE = 2, INCR = 0, SET = 1, STRLEN = 0, UNLINK = 0,
  HDEL = 1, HEXISTS = 1, HGET = 1, HGETALL = 0, HINCRBY = 2, HINCRBYFLOAT = 2, HKEYS = 0, HLEN = 0, HMGET = 1,
  HSET = 2, HSETNX = 2, HSTRLEN = 1,
  SADD = 1, SCARD = 0, SMEMBERS = 0, SREM = 1, SSCAN = 1,
  ZADD = 2, ZCARD = 0, ZCOUNT = 2, ZRANGE = 2, ZRANGEBYLEX = 2, ZRANGEBYSCORE = 2, ZREM = 1, ZREMRANGEBYSCORE = 2,
  ZREVRANGEBYSCORE = 2, ZSCORE = 1,
}
-- The same for Celery's lanes.
local LANE_COMMANDS = { LINDEX = 1, LPUSH = 1, LRANGE = 2, LTRIM = 2, RPUSH = 1 }

-- Before release 7.0, Redis cannot be asked.
local function is_allowed(...)
  return not redis.acl_check_cmd or redis.acl_check_cmd(...)
end

local function require_commands(commands, name, pattern)
  local filler = { '0', '0' }
  for command, count in pairs(commands) do
    if not is_allowed(command, name, unpack(filler, 1, count)) then
      error({ err = 'SHUNTER_ACL |' .. command .. ' on ' .. pattern .. '|' })
    end
  end
end

local function require_lane_access(queue)
  require_commands(LANE_COMMANDS, 'shunter.' .. queue, 'shunter.*')
end

-- Ends the script, with nothing written, if the caller's ACL could stop it half-way.
local function require_access()
  require_commands(STORE_COMMANDS, key('nothing'), key('*'))
  require_lane_access('default')
end
