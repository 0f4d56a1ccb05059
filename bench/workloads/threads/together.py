"""Python's ways to do several things at once. The argument names one."""

import asyncio
import http.server
import multiprocessing
import signal
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor


def work(size: int) -> int:
    return len({str(i * i) for i in range(size)})


def threads() -> int:
    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(work, [50_000] * 24))


def processes() -> int:
    with multiprocessing.Pool(3) as pool:
        return sum(pool.map(work, [50_000] * 24))


async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while line := await reader.readline():
        writer.write(line)
    writer.close()


async def ask(port: int) -> int:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    total = 0
    for i in range(200):
        writer.write(b"%d\n" % work(i))
        total += int(await reader.readline())
        await asyncio.sleep(0.001 * (i % 20 == 0))
    writer.close()
    return total


async def converse() -> int:
    async with await asyncio.start_server(echo, "127.0.0.1") as server:
        return sum(await asyncio.gather(*(ask(server.sockets[0].getsockname()[1]) for _ in range(8))))


class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(b"x" * int(self.path[1:]))


def loopback() -> int:
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        child = multiprocessing.Process(target=server.serve_forever)
        child.start()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        total = sum(len(direct.open(f"http://127.0.0.1:{server.server_port}/{i**4}").read()) for i in range(50))
        child.terminate()
        child.join()
    return total


def timers() -> int:
    ticks = []
    signal.signal(signal.SIGALRM, lambda *_: ticks.append(work(100)))
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    is_late = threading.Event()
    threading.Timer(0.05, is_late.set).start()
    total = work(500_000)
    is_late.wait()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return total * bool(ticks)


if __name__ == "__main__":
    ways = {way.__name__: way for way in (threads, processes, loopback, timers)}
    print(asyncio.run(converse()) if sys.argv[1] == "asyncio" else ways[sys.argv[1]]())
