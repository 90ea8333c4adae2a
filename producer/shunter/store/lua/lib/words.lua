-- Whether a job has the words of a search. search_words.py prepares them, and says what a match is.
-- uses: job

-- All that a search looks through, and whether the prompt is only what the archive left of it.
local function searchable_text(id)
  local prompt, failure, labels, archived =
    unpack(redis.call('HMGET', key('job:' .. id), 'prompt', 'error', 'labels', 'archived:prompt'))
  local pieces = { prompt or '' }
  if archived then -- a stand-in ends with a note in brackets, which is not the user's
    pieces[1] = string.match(prompt, '^(.*)%[') or prompt
  end
  local readable, fields = pcall(cjson.decode, failure or '{}')
  if readable and fields.message then
    pieces[#pieces + 1] = fields.category .. ' ' .. fields.message
  end
  for family, value in string.gmatch(labels or '', '\n(%l+):([^\n]*)') do
    if family == 'tag' or family == 'repo' then
      pieces[#pieces + 1] = value
    end
  end
  return table.concat(pieces, '\n'), archived
end

-- Lua knows the letter case of ASCII only, so the search brings the other spellings of its own letters.
local function has_words(id, text, search)
  text = string.lower(text)
  for _, spelling in ipairs(search.spellings) do
    if string.find(text, spelling[1], 1, true) then
      text = string.gsub(text, spelling[1], spelling[2])
    end
  end
  for _, word in ipairs(search.words) do
    local is_its_id = word.id and string.sub(id, 1, #word.id) == word.id
    if not is_its_id and not string.find(text, word.text, 1, true) then
      return false
    end
  end
  return true
end
