"""After a line of input or its end, leaks small objects beside garbage and a few large ones.

With TRACE=1 it does a part of that under tracemalloc, and prints what remember() leaks in all."""
import os
import sys
import tracemalloc

SESSIONS, BLOBS = [], []


class Session:
    __slots__ = "name", "tags"


def remember(number):
    session = Session()
    session.name, session.tags = "user-%07d" % number, [None]
    SESSIONS.append(session)


def keep_blob(size):
    BLOBS.append(b"x" * size)


def scratch():
    return len([str(i) for i in range(300)])


def work(rounds):
    for _ in range(rounds):
        scratch()
        for number in range(200):
            remember(number)
        keep_blob(5000)


if os.environ.get("TRACE"):
    tracemalloc.start()
    work(100)
    first = remember.__code__.co_firstlineno
    print(sum(stat.size for stat in tracemalloc.take_snapshot().statistics("lineno")
              if stat.traceback[0].filename == __file__
              and first <= stat.traceback[0].lineno < first + 4) * 15)
    sys.exit()
print("ready", flush=True)
sys.stdin.buffer.read(1)
work(1500)
print("done", flush=True)
sys.stdin.buffer.read(1)
os._exit(0)
