-- Returns the batch of the first job that holds one of the idempotency keys and is in one, or nil.
-- uses: job batches

for _, idempotency_key in ipairs(ARGV) do
  local id = redis.call('GET', key('key:' .. idempotency_key))
  local batch = id and batch_in(read_field(id, 'labels'))
  if batch then
    return batch
  end
end
return nil
