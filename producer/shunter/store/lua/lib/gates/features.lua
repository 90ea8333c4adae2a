-- Holds a job while no worker of its queue has the features that it needs, since any other would ignore its options.
-- It reads `claim.worker`. The line's name is "features:QUEUE NEED NEED ...".
-- uses: job hosts lines

local features_gate = {}

function features_gate.admit(job, claim)
  local needs = feature_needs(job)
  if #needs == 0 then
    return true
  end
  local worker = load_worker(claim.worker)
  if worker and not lack_of(worker, needs) then
    return true
  end
  if worker and who_can_serve(job.queue, needs) then
    return true -- the host gate leaves it to that worker
  end
  local line = 'features:' .. job.queue .. ' ' .. table.concat(needs, ' ')
  local features = table.concat(spec_of(job).features, ', ')
  park(job, { line }, 'worker', 'no worker of queue ' .. job.queue .. ' supports ' .. features)
  redis.call('SADD', key('unsupported'), line)
  return false
end

function features_gate.wake()
  for _, line in ipairs(redis.call('SMEMBERS', key('unsupported'))) do
    local queue, needs = string.match(line, '^features:(%S+) (.*)$')
    if redis.call('EXISTS', key(line)) == 0 then
      redis.call('SREM', key('unsupported'), line)
    elseif who_can_serve(queue, split(needs, ' ')) then
      take_from({ line }, math.huge, function(job)
        wake(job, 'a worker supports it')
      end)
    end
  end
end
