-- Runs on both Lua and LuaJIT.
local counts, seed = {}, 1
for _ = 1, 400000 do
  seed = seed * 16807 % 2147483647
  local word = string.char(97 + seed % 26, 97 + seed % 23) .. seed % 19
  counts[word] = (counts[word] or 0) + 1
end
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
print(fib(28))
