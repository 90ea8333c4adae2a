-- Stores what is known so far of the running attempt, so that it outlives its worker. Only the lease's holder can.
-- uses: job

local id = ARGV[1] -- the job's id
local token = ARGV[2] -- the caller's lease token
local progress = ARGV[3] -- fields of the attempt, as JSON
local event = ARGV[4] -- for a line of the job's history; "" for none
local detail = ARGV[5]

local job = load(id)
if not job or job.lease ~= token then
  return
end
even_when_full()
save(job, { ['progress:' .. job.attempts] = progress })
local _, last_detail = last_event(job)
if event ~= '' and last_detail ~= detail then -- or this very call went through before its reply was lost
  note(job, event, detail)
end
