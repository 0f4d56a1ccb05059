"""Every way that control passes between Python's functions. `shapes.py TURNS trace` prints what the runtime's own
tracing sees. Whatever runs `work` spins there for TURNS, so that inclusive costs follow from arithmetic."""

import _thread
import functools
import sys

TURNS = int(sys.argv[1])


def work():
    for _ in range(TURNS):
        pass


def recurse(depth):
    return recurse(depth - 1) if depth else work()


def even(depth):
    return odd(depth - 1) if depth else work()


def odd(depth):
    return even(depth - 1)


def fall(depth):
    if depth == 0:
        raise KeyError
    fall(depth - 1)


def catch():
    for _ in range(3):
        try:
            sorted([4], key=fall)
        except KeyError:
            work()


def produce():
    for i in range(2):
        work()
        yield i


def relay():
    yield from produce()


def consume():
    for _ in relay():
        work()


class Pause:
    def __await__(self):
        yield


async def wait():
    await Pause()
    work()


def drive():
    coroutine = wait()
    coroutine.send(None)
    work()
    next(iter(lambda: coroutine.send(None), 0), None)


def back(total, item):
    work()


def called_from_c():
    functools.reduce(back, range(5), 0)


class Größe:
    def __init__(self):
        self.size = 1


def construct():
    for _ in range(100):
        Größe()


def in_thread(done):
    work()
    done.release()


def start_thread():
    done = _thread.allocate_lock()
    done.acquire()
    _thread.start_new_thread(in_thread, (done,))
    done.acquire()


def compile_again():
    for i in range(50):
        exec(f"def made_{i % 2}(): pass\nmade_{i % 2}()", {})


def main():
    recurse(500)
    even(40)
    catch()
    consume()
    drive()
    called_from_c()
    construct()
    start_thread()
    compile_again()


if sys.argv[2:]:
    import collections
    import json

    calls, lines = collections.Counter(), set()

    def trace(frame, event, _):
        if frame.f_code.co_filename == __file__:
            calls[frame.f_code.co_qualname] += event == "call"
            lines.add(frame.f_lineno)
        return trace

    sys.settrace(trace)
    main()
    sys.settrace(None)
    print(json.dumps({"calls": calls, "lines": sorted(lines)}))
else:
    main()
