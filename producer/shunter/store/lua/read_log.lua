-- Finds an attempt's log. Returns {"", its entries from an offset on}, or {its reference in the archive, {}}.
-- uses: job

local id = ARGV[1] -- the job's id
local attempt = ARGV[2] -- the attempt's number
local offset = ARGV[3] -- where in its output to start

local reference = read_field(id, 'archived:log:' .. attempt)
if reference then
  return { reference, {} }
end
return { '', redis.call('ZRANGEBYSCORE', key('log:' .. id .. ':' .. attempt), offset, '+inf') }
