-- ngx.re, and the module of that name.
local native, ngx = ...
local sub, find, byte, concat, max = string.sub, string.find, string.byte, table.concat, math.max
local re = {}
ngx.re = re

local cache, cached = {}, 0 -- Patterns are cached by flags, and then by source.
local spans = {} -- In the latest match, group N's first and last positions are at 2N + 1 and 2N + 2.

local function compile(source, flags)
  flags = flags or ""
  local pattern = cache[flags] and cache[flags][source]
  if pattern then return pattern end
  local code, groups, names = native.compile_pattern(source, flags)
  if not code then return nil, groups end
  pattern = { code = code, groups = groups, names = names }
  pattern.repeats_names, pattern.is_utf8 = find(flags, "D"), find(flags, "[uU]")
  if cached >= native.settings.regex_cache_max_entries then cache, cached = {}, 0 end
  cache[flags] = cache[flags] or {}
  cache[flags][source], cached = pattern, cached + 1
  return pattern
end

local function group(subject, number)
  local first = spans[2 * number + 1]
  return first > 0 and sub(subject, first, spans[2 * number + 2])
end

local function captures_of(pattern, subject, into)
  for number = 0, pattern.groups do into[number] = group(subject, number) end
  local names = pattern.names
  for at = 1, #names, 2 do
    local name, text = names[at + 1], into[names[at]]
    if not pattern.repeats_names then
      into[name] = text
    elseif text then
      into[name] = into[name] or {}
      table.insert(into[name], text)
    end
  end
  return into
end

-- Returns the pattern if it matches. Otherwise returns nil, with an error message if one occurred.
local function match_once(subject, source, flags, context)
  local pattern, failure = compile(source, flags)
  if not pattern then return nil, failure end
  local matches
  matches, failure = native.match_pattern(pattern.code, subject, (context and context.pos or 1) - 1, false, spans)
  if not matches then return nil, failure end
  if context then context.pos = spans[2] + 1 end
  return pattern
end

function re.match(subject, source, flags, context, into)
  subject = tostring(subject)
  local pattern, failure = match_once(subject, source, flags, context)
  if pattern then return captures_of(pattern, subject, into or {}) end
  if failure then return nil, failure end
  return nil
end

function re.find(subject, source, flags, context, number)
  local pattern, failure = match_once(tostring(subject), source, flags, context)
  if failure then return nil, nil, failure end
  if not pattern then return nil end
  number = number or 0
  if number < 0 or number > pattern.groups then return nil, nil, "nth out of bound" end
  if spans[2 * number + 1] == 0 then return nil, nil end
  return spans[2 * number + 1], spans[2 * number + 2]
end

-- Returns an iterator that leaves each match in `spans`. After an empty match, the iterator advances one character.
local function matcher(pattern, subject, offset)
  local is_checked = false
  return function()
    if offset > #subject then return false end
    local matches, failure = native.match_pattern(pattern.code, subject, offset, is_checked, spans)
    is_checked, offset = true, matches and max(spans[2], spans[1]) or #subject + 1
    while pattern.is_utf8 and bit.band(byte(subject, offset + 1) or 0, 0xC0) == 0x80 do offset = offset + 1 end
    return matches, failure
  end
end

function re.gmatch(subject, source, flags)
  subject = tostring(subject)
  local pattern, failure = compile(source, flags)
  if not pattern then return nil, failure end
  local next_match = matcher(pattern, subject, 0)
  return function()
    local matches, err = next_match()
    if matches then return captures_of(pattern, subject, {}) end
    if err then return nil, err end
    return nil
  end
end

-- Returns alternating literals and group numbers, or nil if a "$" is not part of "$$", "$N" or "${N}".
local function parse_template(text)
  local parts, from = {}, 1
  while true do
    local sign = find(text, "$", from, true)
    parts[#parts + 1] = sub(text, from, (sign or 0) - 1)
    if not sign then return parts end
    local _, last, word = find(text, "^([$])", sign + 1)
    if not last then _, last, word = find(text, "^(%d+)", sign + 1) end
    if not last then _, last, word = find(text, "^{(%d+)}", sign + 1) end
    if not last then return nil end
    parts[#parts + 1], from = tonumber(word) or word, last + 1
  end
end

local function substitute(subject, source, replacement, flags, limit)
  subject = tostring(subject)
  local pattern, failure = compile(source, flags)
  if not pattern then return nil, nil, failure end
  local template = type(replacement) ~= "function" and parse_template(tostring(replacement))
  if template == nil then return nil, nil, "failed to compile the replacement template" end
  local next_match, pieces, from, count = matcher(pattern, subject, 0), {}, 1, 0
  while count ~= limit do
    local matches, err = next_match()
    if err then return nil, nil, err end
    if not matches then break end
    pieces[#pieces + 1] = sub(subject, from, spans[1] - 1)
    from, count = spans[2] + 1, count + 1
    if template then
      for _, part in ipairs(template) do
        pieces[#pieces + 1] = type(part) == "string" and part or part <= pattern.groups and group(subject, part) or ""
      end
    else
      pieces[#pieces + 1] = tostring((replacement(captures_of(pattern, subject, {}))))
    end
  end
  pieces[#pieces + 1] = sub(subject, from)
  return concat(pieces), count
end

function re.sub(subject, source, replacement, flags) return substitute(subject, source, replacement, flags, 1) end
function re.gsub(subject, source, replacement, flags) return substitute(subject, source, replacement, flags) end

local function split(subject, source, flags, context, limit, into)
  subject, limit, into = tostring(subject), limit or 0, into or {}
  if type(into) ~= "table" then error("res is not a table", 2) end
  local pattern, failure = compile(source, flags)
  if not pattern then return nil, failure end
  local from, size, count = max(context and context.pos or 1, 1), 0, 1
  local next_match = matcher(pattern, subject, from - 1)
  while count ~= limit do
    local matches, err = next_match()
    if err then return nil, err end
    if not matches or spans[1] > #subject then break end
    if spans[2] >= spans[1] or spans[1] > from then
      size, count = size + 1, count + 1
      into[size], from = sub(subject, from, spans[1] - 1), spans[2] + 1
      if pattern.groups > 0 and group(subject, 1) then size, into[size + 1] = size + 1, group(subject, 1) end
    end
  end
  size, into[size + 1], into[size + 2] = size + 1, sub(subject, from), nil
  while limit <= 0 and size > 0 and into[size] == "" do size, into[size] = size - 1, nil end
  return into
end

package.loaded["ngx.re"] = {
  split = split,
  -- jit_stack_size is ignored, because a match that overflows the JIT stack is retried without the JIT.
  opt = function(name)
    if name ~= "jit_stack_size" then error("unrecognized option name", 2) end
  end,
}
