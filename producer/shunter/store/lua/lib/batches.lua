-- Batches. A job belongs to one by its label "batch:ID". States are read from the jobs, and never counted beside them,
-- so they stay right when release 7963fd4 moves a job. batches.py describes a batch's hash.
-- uses: common ownership

local FILLING_SECONDS = 60 -- a submitter that has stored nothing for this long is taken to have given up

-- The id of the batch that these labels name, or nil.
local function batch_in(labels)
  return string.match(labels or '', '\nbatch:(%x+)')
end

-- Takes a batch out of its tenant's lists, if it has a tenant.
local function disown_batch(id)
  local tenant = redis.call('HGET', key('batch:' .. id), 'tenant')
  if tenant then
    redis.call('HDEL', key('batch:' .. id), 'tenant')
    redis.call('ZREM', tenant_key(tenant, 'batches'), id)
    redis.call('ZREM', tenant_key(tenant, 'batch_ids'), id)
  end
end

-- Records a batch whose jobs were just submitted. If they all stood in another already, there is none to record.
local function note_batch(batch, has_grown, more_follow)
  if redis.call('EXISTS', key('index:batch:' .. batch.id)) == 0 then
    return
  end
  local record = key('batch:' .. batch.id)
  if not redis.call('ZSCORE', key('batch_ids'), batch.id) then -- a full Redis would refuse a mere repeat at a ZADD
    redis.call('ZADD', key('batch_ids'), 0, batch.id)
    redis.call('HSET', record, 'kind', batch.kind, 'name', batch.name, 'created', stamp(now))
    redis.call('ZADD', key('batches'), stamp(now), batch.id)
    if batch.tenant ~= '' then
      redis.call('HSET', record, 'tenant', batch.tenant)
      redis.call('ZADD', tenant_key(batch.tenant, 'batches'), stamp(now), batch.id)
      redis.call('ZADD', tenant_key(batch.tenant, 'batch_ids'), 0, batch.id)
    end
  elseif has_grown and redis.call('HGET', record, 'tenant') ~= batch.tenant then
    disown_batch(batch.id) -- somebody else's jobs have joined it
  end
  if has_grown and batch.kind ~= 'schedule' then -- a schedule's runs are routine, and their failures are findings
    redis.call('SADD', key('batches:unnoticed'), batch.id)
  end
  if not more_follow then
    redis.call('HDEL', record, 'filling_until')
  elseif has_grown then
    redis.call('HSET', record, 'filling_until', stamp(now + FILLING_SECONDS))
  end
end

-- Adds what an attempt spent to its job's batch, if it has one.
local function count_batch_usage(job, usage)
  local id = batch_in(job.labels)
  if not id or not usage then
    return
  end
  for measure, amount in pairs(usage) do
    redis.call('HINCRBYFLOAT', key('batch:' .. id), measure, amount)
  end
end

-- For a job that has just left its indexes: a batch goes with its last job.
local function leave_batch(job)
  local id = batch_in(job.labels)
  if id and redis.call('EXISTS', key('index:batch:' .. id)) == 0 then
    disown_batch(id)
    redis.call('DEL', key('batch:' .. id))
    redis.call('ZREM', key('batches'), id)
    redis.call('ZREM', key('batch_ids'), id)
    redis.call('SREM', key('batches:unnoticed'), id)
  end
end
