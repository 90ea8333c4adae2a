"""What Redis and its Lua scripts do for a client, in memory. The contract tests hold the two to one behaviour."""
