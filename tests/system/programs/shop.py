"""shop.py [ORDERS]: the service that the guides profile. It burns CPU, leaks and waits for a lock.

SHOP_RULES sets how much work parse_order() does. Without ORDERS, it runs for minutes."""
import os
import select
import sys
import threading
import time

RULES = int(os.environ.get("SHOP_RULES", 1))
ORDERS_A_SECOND = 25
SESSIONS = []
LOG_LOCK = threading.Lock()


def parse_order():
    total = 0
    for field in range(60_000 * RULES):
        total += field % 7
    return total


def render_receipt():
    return ",".join(map(str, range(15_000)))


def remember_session():
    SESSIONS.append(bytearray(256 * 1024))


def write_log():
    with LOG_LOCK:
        pass


def rotate_log():
    while True:
        with LOG_LOCK:
            time.sleep(0.03)
        time.sleep(0.003)


def handle():
    parse_order()
    render_receipt()
    remember_session()
    write_log()


threading.Thread(target=rotate_log, daemon=True).start()
threading.Thread(target=threading.Event().wait, daemon=True).start()  # an idle thread
print("ready", os.getpid(), flush=True)
start = time.monotonic()
for order in range(int(sys.argv[1]) if sys.argv[1:] else 10_000):
    select.select([], [], [], max(0, start + order / ORDERS_A_SECOND - time.monotonic()))
    handle()
