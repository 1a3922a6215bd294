"""python_work.py EXTENSION MS SCENE...: burns CPU in stacks that it reports itself.

While a thread is in a scene, it has the scene's name. For each, a line of JSON gives the stack as
the interpreter sees it.
"""
import asyncio
import ctypes
import json
import os
import sys
import threading
import time

extension, MS = ctypes.CDLL(sys.argv[1]), int(sys.argv[2])
prctl, PR_SET_NAME = ctypes.CDLL(None).prctl, 15


def report(scene, lines_on):
    """The caller is about to work `lines_on` lines below this call."""
    frame, stack = sys._getframe(1), []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename,
                      frame.f_lineno + (0 if stack else lines_on)])
        frame = frame.f_back
    os.write(1, json.dumps([scene, stack[::-1]]).encode() + b"\n")
    return scene.encode()


def be_noticed():
    """A process's first samples are native."""
    for _ in range(5):
        extension.native_spin(6)
        time.sleep(0.03)


def spin(scene, ms=MS):
    end = time.thread_time() + ms / 1000
    prctl(PR_SET_NAME, report(scene, 1))
    while time.thread_time() < end: sum(range(500))  # noqa: E701
    prctl(PR_SET_NAME, b"between")


def spin_without_gil(scene, ms=MS):
    prctl(PR_SET_NAME, report(scene, 1))
    extension.native_spin(ms)
    prctl(PR_SET_NAME, b"between")


class Shop:
    def método(self):
        def 内側():
            spin("plain")
        内側()


def plain():
    Shop().método()


def callback():
    extension.native_call(ctypes.CFUNCTYPE(None)(lambda: spin("callback")))


def generator():
    def inner():
        yield
        yield spin("generator")

    def outer():
        yield from inner()
    list(outer())


def coroutine():
    async def leaf():
        await asyncio.sleep(0)
        spin("coroutine")

    async def task():
        await leaf()
    asyncio.run(task())


def constructor():
    class Thing:
        def __init__(self, works):
            if works:
                spin("constructor")
    for nth in range(200):
        Thing(nth == 199)


def threads():
    """The busy ones are the oldest, and so the last in the interpreter's list."""
    start, end = threading.Event(), threading.Event()
    busy = [threading.Thread(target=lambda: start.wait() and spin("with_gil")),
            threading.Thread(target=lambda: start.wait() and spin_without_gil("without_gil"))]
    for thread in busy + [threading.Thread(target=end.wait) for _ in range(200)]:
        thread.start()
    start.set()
    for thread in busy:
        thread.join()
    end.set()


def greenlets():
    """The busy one is resumed after another has used the stack on which it began."""
    import greenlet

    def work():
        main.switch()
        extension.native_call(ctypes.CFUNCTYPE(None)(lambda: spin_without_gil("greenlet")))

    def from_below(depth, then):
        return list(map(from_below, [depth - 1], [then])) if depth else then()
    main, busy = greenlet.getcurrent(), greenlet.greenlet(work)
    from_below(3, busy.switch)
    from_below(9, greenlet.greenlet(lambda: from_below(2, busy.switch)).switch)


def forked():
    if not os.fork():
        be_noticed()
        spin("forked")
        os._exit(0)
    os.wait()


def descend(depth, scene):
    return descend(depth - 1, scene) if depth else spin(scene)


def deep():
    descend(60, "deep")


def too_deep():
    descend(600, "too_deep")


def bounce(depth):
    return depth and sum(map(bounce, (depth - 1, depth - 1)))


def calls():
    """Enters and leaves the interpreter's loop as often as it can."""
    end = time.thread_time() + MS / 1000
    prctl(PR_SET_NAME, report("calls", 1))
    while time.thread_time() < end: bounce(6)  # noqa: E701
    prctl(PR_SET_NAME, b"between")


def compiled():
    end, total = time.thread_time() + MS / 1000, 0
    prctl(PR_SET_NAME, report("compiled", 1))
    while time.thread_time() < end:
        for number in range(50000):
            total = (total + number * number) % 1009
    prctl(PR_SET_NAME, b"between")


def reuse():
    """Functions that differ in name alone, each freed before the next takes its memory."""
    source = "def f{0:04}(): prctl(15, b'f{0:04}'); extension.native_spin(2); prctl(15, b'between')"
    addresses = set()
    for nth in range(MS):
        scope = {"prctl": prctl, "extension": extension}
        exec(compile(source.format(nth), f"file{nth:04}", "exec"), scope)
        addresses.add(id(scope[f"f{nth:04}"].__code__))
        scope[f"f{nth:04}"]()
        scope.clear()
    # Without the GIL, code is freed late or never.
    assert len(addresses) < MS / 2 or "t" in sys.abiflags, "the addresses were not reused"


def damaged():
    """The code of a caller is no code object for a while."""
    kind = ctypes.c_void_p.from_address(id(damaged.__code__) + 8)
    prctl(PR_SET_NAME, b"damaged")
    before, kind.value = kind.value, id(object)
    extension.native_spin(MS)
    kind.value = before
    prctl(PR_SET_NAME, b"between")


def long_tables():
    def wrap(inner):
        def outer():
            inner()
        table = outer.__code__.co_linetable + bytes(16000)
        outer.__code__ = outer.__code__.replace(co_linetable=table)
        return outer

    def call():
        spin("long_tables")
    for _ in range(100):
        call = wrap(call)
    call()


def unreadable():
    """The name of a function's file is out of reach at first, as it is in mid copy-on-write."""
    own_mapping = "/hidden" + "_" * (40 << 20)
    exec(compile("def hidden(): extension.native_spin(2)", own_mapping, "exec"), globals())
    del own_mapping
    hidden = globals()["hidden"]
    page = ctypes.c_void_p(id(hidden.__code__.co_filename) & -os.sysconf("SC_PAGESIZE"))
    for scene, access in (b"unreadable", 0), (b"readable", 3):
        assert ctypes.CDLL(None).mprotect(page, 1, access) == 0
        prctl(PR_SET_NAME, scene)
        for _ in range(MS // 2):
            hidden()
    prctl(PR_SET_NAME, b"between")


def blocked():
    def wait():
        prctl(PR_SET_NAME, report("blocked", 1))
        extension.native_sleep(300_000)
    threading.Thread(target=lambda: extension.native_call(ctypes.CFUNCTYPE(None)(wait))).start()


def allocate():
    prctl(PR_SET_NAME, report("allocate", 1))
    extension.native_allocate(64 << 20), extension.native_touch(4000), extension.native_sleep(300)
    prctl(PR_SET_NAME, b"between")


be_noticed()
for name in sys.argv[3:]:
    globals()[name]()
