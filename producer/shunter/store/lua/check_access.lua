-- Fails if the caller may not change the store. Otherwise returns 1 or 0 for each given command: whether it is allowed.

require_access()
local reply = {}
for i, command in ipairs(ARGV) do -- each is its words, joined by spaces
  reply[i] = is_allowed(unpack(split(command, ' '))) and 1 or 0
end
return reply
