/* The tools, in the order that they are called. Row TOOL(x) stands for the folder x, which defines `x_tool`.
 * A tool that reads the log hears of the findings of those before it. */
TOOL(repeat)
TOOL(schedule)
TOOL(jit_names)
TOOL(regions)
TOOL(stacks)
TOOL(only_in)
TOOL(valgrind)
TOOL(cache)
TOOL(cycles)
TOOL(opcodes)
TOOL(calls)
TOOL(callgrind)
