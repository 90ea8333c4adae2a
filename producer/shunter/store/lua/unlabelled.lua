-- Takes one step through the jobs that have been stored since label.lua was last told, since release 7963fd4 lists a
-- job neither by its repository nor by its tags in lower case. It takes no arguments.
-- Returns how far it got ("" if there is nothing new), then {id, repository, tag, ...} for each job that may lack a label.
-- uses: job

local MOST_JOBS = 500
local bytes_left = 2e6

local function may_lack_a_label(labels, repo)
  if repo ~= '' and not string.find(labels .. '\n', '\nrepo:' .. repo .. '\n', 1, true) then
    return true
  end
  return string.find(labels, '\ntag:[^\n]*[A-Z \128-\255]') ~= nil
end

local after = redis.call('HGET', key('indexed'), 'created') or '0'
local rows = redis.call('ZRANGEBYSCORE', key('index:all'), '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, MOST_JOBS)
local reply = { '' }
for i = 1, #rows, 2 do
  reply[1] = digits(tonumber(rows[i + 1]))
  local labels, spec = unpack(redis.call('HMGET', key('job:' .. rows[i]), 'labels', 'spec'))
  local readable, fields = pcall(cjson.decode, spec)
  if labels and readable then
    local repo = type(fields.repo) == 'string' and fields.repo or ''
    if may_lack_a_label(labels, repo) then
      reply[#reply + 1] = { rows[i], repo, unpack(fields.tags or {}) }
    end
  end
  bytes_left = bytes_left - #(spec or '')
  if bytes_left <= 0 then
    break
  end
end
return reply
