-- Every way that control passes between Lua's functions. See shapes.py.
local TURNS = tonumber(arg[1])

local function work()
  for _ = 1, TURNS do end
end

local function recurse(depth)
  if depth == 0 then work() else recurse(depth - 1) end
end

local odd
local function even(depth)
  if depth == 0 then return work() end
  return odd(depth - 1)
end

function odd(depth)
  return even(depth - 1)
end

local function fall(depth)
  if depth == 0 then error("fell") end
  fall(depth - 1)
end

function catch()
  for _ = 1, 3 do
    pcall(fall, 4)
    work()
  end
end

local Queue = { inner = {} }

function Queue.inner.pause()
  coroutine.yield()
  work()
end

function Queue:produce(...)
  Queue.inner.pause()
  pcall(Queue.inner.pause)
  work()
end

local function consume()
  local resume = coroutine.wrap(Queue.produce)
  for _ = 1, 3 do
    resume(Queue)
  end
  work()
end

local handlers = {
  back = function() work() end,
}

local function called_from_c()
  string.gsub("abcde", ".", handlers.back)
  local _ = setmetatable({}, { __index = function() work() end }).absent
end

local function compile_again()
  for i = 0, 49 do
    load(("local function made_%d() end made_%d()"):format(i % 2, i % 2))()
    collectgarbage()
  end
end

local function main()
  recurse(150)
  even(40)
  catch()
  consume()
  called_from_c()
  compile_again()
end

if arg[2] then
  local calls, lines, wrap = {}, {}, coroutine.wrap
  local function trace(event, line)
    local info = debug.getinfo(2, "S")
    if info.short_src ~= arg[0] or info.linedefined > 80 or info.linedefined == 0 then return end
    if event == "line" then lines[#lines + 1] = line else calls[#calls + 1] = info.linedefined end
  end
  coroutine.wrap = function(body)
    return wrap(function(...) debug.sethook(trace, "cl") return body(...) end)
  end
  debug.sethook(trace, "cl")
  main()
  debug.sethook()
  print(('{"calls": [%s], "lines": [%s]}'):format(table.concat(calls, ","), table.concat(lines, ",")))
else
  main()
end
