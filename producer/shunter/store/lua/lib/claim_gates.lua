-- The gates before an attempt, in order. They depend on what the fleet is doing at this very moment.
-- admission.lua says what a gate is.
-- uses: admission gates/publication gates/deadline gates/repo_approval gates/features
-- uses: gates/lock gates/tenant gates/backend gates/host

local CLAIM_GATES = {
  publication_gate, deadline_gate, repo_approval_gate, features_gate, lock_gate, tenant_gate, backend_gate, host_gate,
}
