"""python_stops.py LOAD: runs a load for walker-check, and prints its stack on each SIGUSR1."""
import ast
import asyncio
import contextlib
import faulthandler
import itertools
import os
import signal
import sys
import textwrap


def generators(depth):
    if depth:
        yield from generators(depth - 1)
    yield sum(map(lambda number: number + 1, range(20)))


@contextlib.contextmanager
def guarded():
    try:
        yield
    except KeyError:
        pass


class Thing:
    def __init__(self, depth):
        self.parts = [Thing(depth - 1) for _ in range(2)] if depth else {}

    def __getitem__(self, key):
        return self.parts[0][key]


async def task(depth):
    await (task(depth - 1) if depth else asyncio.sleep(0))


def ordinary(nth):
    """Every way into and out of a frame, and some of the standard library."""
    list(generators(8))
    with guarded():
        Thing(4)["missing"]
    asyncio.run(task(6))
    ast.dump(ast.parse("x = [y for y in z if f(y, k=1)]"))
    textwrap.fill("a few words to wrap " * 5, 20)


def recycled(nth):
    """Functions that take over each other's memory, and differ in name, file or lines alone."""
    name, file, gap = f"f{nth // 4 % 97:02}", f"file{nth // 2 % 89:02}", "\n" * (1 + nth % 7)
    source = (f"def {name}():{gap} for _ in range(100): pass\n"
              f"def caller():\n for _ in range(300): {name}()\ncaller()")
    scope = {}
    exec(compile(source, file, "exec"), scope)
    scope.clear()


faulthandler.register(signal.SIGUSR1, sys.stdout, all_threads=False)
os.kill(os.getpid(), signal.SIGSTOP)
for number in itertools.count():
    globals()[sys.argv[1]](number)
