-- Whose a job is, and the keys that let a tenant read what is its own without reading the rest (see store/tenants).
-- uses: common

-- The tenant that these labels name, or nil.
local function tenant_in(labels)
  return string.match(labels or '', '\ntenant:([^\n]+)')
end

-- A tenant's own copy of one of the fleet's keys.
local function tenant_key(tenant, name)
  return key('tenant:' .. tenant .. ':' .. name)
end

-- The keys that count a job in one set of figures: the fleet's, then its tenant's if it has one.
local function figure_keys(job, name)
  local tenant = tenant_in(job.labels)
  return { key(name), tenant and tenant_key(tenant, name) }
end
