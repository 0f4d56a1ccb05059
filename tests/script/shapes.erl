%% Every way that control passes between Erlang's functions. See shapes.py.
-module(shapes).
-export([main/1, odd/2]).

work(Turns) -> spin(Turns), ok.
spin(0) -> ok;
spin(Turns) -> spin(Turns - 1).

recurse(0, Turns) -> work(Turns), 0;
recurse(Depth, Turns) -> recurse(Depth - 1, Turns) + 1.

even(0, Turns) -> work(Turns);
even(Depth, Turns) -> ?MODULE:odd(Depth - 1, Turns).
odd(Depth, Turns) -> even(Depth - 1, Turns).

fall(0) -> throw(fell);
fall(Depth) -> fall(Depth - 1) + 1.

catching(0, _) -> ok;
catching(Times, Turns) ->
    try fall(4) catch fell -> ok end,
    work(Turns),
    catching(Times - 1, Turns).

each(Turns) -> lists:foreach(fun(_) -> work(Turns) end, [1, 2, 3, 4, 5]), ok.

serve(Turns) ->
    receive From -> work(Turns), From ! done end,
    ok.

ask(Turns) ->
    Servers = [spawn(fun() -> serve(Turns) end) || _ <- lists:seq(1, 8)],
    [Server ! self() || Server <- Servers],
    [receive done -> ok end || _ <- Servers],
    work(Turns),
    ok.

run(Turns) -> recurse(5000, Turns), even(40, Turns), catching(3, Turns), each(Turns), ask(Turns), ok.

main([Turns]) ->
    run(list_to_integer(Turns)),
    halt();
main([Turns, "trace"]) ->
    erlang:trace_pattern({?MODULE, '_', '_'}, true, [call_count]),
    run(list_to_integer(Turns)),
    Counts = [io_lib:format("\"shapes:~s/~b\": ~b", [Name, Arity, Count])
              || {Name, Arity} <- ?MODULE:module_info(functions),
                 {call_count, Count} <- [erlang:trace_info({?MODULE, Name, Arity}, call_count)],
                 Count > 0, Name /= module_info, not lists:prefix("-main", atom_to_list(Name))],
    io:format("{~s}~n", [lists:join(",", Counts)]),
    halt().
