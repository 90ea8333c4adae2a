-- What the jobs that a job comes after, or refers to, mean for it.
-- uses: job

-- How a job that did not succeed ended, in words that follow its name.
local function describe_ending(state)
  if state == 'failed' then
    return 'failed'
  end
  return 'was ' .. (state or 'removed')
end

-- Returns one of:
--   { failed = ID, how = WORDS }  the job cannot run, because that one did not succeed
--   { pending = ID }              the first job that it still waits for
--   {}                            nothing holds it back
local function check_dependencies(job)
  local pending, failure, any_succeeded
  for _, id in ipairs(split(job.after)) do
    local state = read_field(id, 'state')
    if state == 'succeeded' then
      any_succeeded = true
    elseif state and not has_ended(id, state) then
      pending = pending or id
    elseif not failure then
      failure = { failed = id, how = describe_ending(state) }
    end
  end
  local may_do_without = job.needs == 'any' and (pending or any_succeeded)
  if failure and not may_do_without then
    return failure
  end
  if pending then
    return { pending = pending }
  end

  -- A job that is only referred to must end first, but need not succeed.
  for _, id in ipairs(split(job.references)) do
    local state = read_field(id, 'state')
    if state and not has_ended(id, state) then
      return { pending = id }
    end
  end
  return {}
end
