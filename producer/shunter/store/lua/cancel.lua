-- Cancels a job. One that a worker holds is only marked: the worker ends the agent and records that.
-- Returns 1, "later" if it has been retried since `as_of`, or nil if there is no such job.
-- uses: job ending dependents

local id = ARGV[1] -- the job's id
local message = ARGV[2] -- who cancels it, in words
local as_of = tonumber(ARGV[3]) -- a job that was retried after this time is left alone; "" for any

local function is_retried_since(job, moment)
  for number = job.events, 1, -1 do
    local at, event = unpack(cjson.decode(read_field(job.id, 'event:' .. number)))
    if tonumber(at) <= moment then
      return false
    end
    if event == 'retried' then
      return true
    end
  end
  return false
end

local job = load(id)
if not job then
  return nil
end
if as_of and is_retried_since(job, as_of) then
  return 'later'
end
even_when_full()
if job.lease then
  if not job.cancel then
    note(job, 'cancel_requested', message, { cancel = message })
  end
elseif not has_ended(id, job.state) then
  give_up(job, 'cancelled', message)
  visit_dependents()
end
return 1
