-- Says which jobs each of some jobs comes after or refers to. Returns for each: the places, from 0, of those that are
-- among the given jobs; how many are not; and the ids of the first few of these.
-- uses: job

-- ARGV: the jobs' whole ids

local MOST_NAMED = 3

local place_of = {}
for i, id in ipairs(ARGV) do
  place_of[id] = i - 1
end

local function links_of(id)
  local job = { after = read_field(id, 'after'), references = read_field(id, 'references') }
  local seen, places, others, named = {}, {}, 0, {}
  for _, upstream_id in ipairs(upstream_ids(job)) do
    if not seen[upstream_id] then
      seen[upstream_id] = true
      if place_of[upstream_id] then
        places[#places + 1] = place_of[upstream_id]
      else
        others = others + 1
        if others <= MOST_NAMED then
          named[others] = upstream_id
        end
      end
    end
  end
  return { places, others, named }
end

local reply = {}
for i, id in ipairs(ARGV) do
  reply[i] = links_of(id)
end
return reply
