"""smolder serve, over HTTP and in headless Chromium."""
import json
import os
import random
import re
import signal
from collections import Counter
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import harness
from harness import SECOND, proc_texts
from offline import add_window, error
from page_reader import Page

START = 1_700_000_000
HOSTILE = '"><script>window.ran=1</script>&*'


def rows(service, version, **seconds):
    return [(f"main;{name}", [value * 1000, value * SECOND],
             {"service_name": service, "service_version": version, "pid": 7})
            for name, value in seconds.items()]


@pytest.fixture
def store(tmp_path):
    """At window 20, the shop's parse() doubles with a new version. At 30, the shop crashes."""
    for n in range(40):
        add_window(tmp_path, n + 1, first_start=START, cpu=[
            *rows("shop", "2" if n >= 20 else "1", parse=8 if n >= 20 else 4, render=4),
            *rows(HOSTILE, HOSTILE + str(n // 10), **{HOSTILE: 3 if n >= 10 else 1})])
    (tmp_path / "incidents/1").mkdir(parents=True)
    (tmp_path / "incidents/1/incident.json").write_text(json.dumps(
        {"time": START + 305, "count": 1, "cause": "SIGSEGV", "function": "parse",
         "labels": {"service_name": "shop", "pid": "7", "comm": HOSTILE},
         "stack": ["parse", HOSTILE, "main"]}))
    for path in sorted((tmp_path / "windows").iterdir())[25:31]:
        os.link(path, tmp_path / "incidents/1" / path.name)
    return tmp_path


@pytest.fixture
def serve(spawn):
    def start(store, *flags):
        process = spawn(harness.BINARY, "serve", "--listen=0", "--state-dir", store, *flags,
                        env={"TZ": "UTC"}).expect("/\n")
        process.url = re.search(r"http://[^/]+", process.stderr)[0]
        return process
    return start


def get(url, **headers):
    try:
        with build_opener(ProxyHandler({})).open(Request(url, headers=headers)) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as failure:
        return failure.code, failure.read().decode()


def follow(page, act):
    page.events.clear()
    act()
    page.await_load()
    assert not page.reported("Runtime.exceptionThrown") and not page.evaluate("window.ran")


def test_a_visit_in_a_browser(serve, store):
    url = serve(store).url
    with closing(Page(harness.need("chromium"))) as page:
        page.open(url)
        assert page.text("#summary") == "cpu: 500.00 s"
        assert page.evaluate("location.search") == f"?type=cpu&since={START}&until={START + 400}"
        assert all(it["request"]["url"].startswith((url, "data:"))
                   for it in page.reported("Network.requestWillBeSent"))

        # The services are in order of weight, after "all".
        page.evaluate("document.querySelector('[name=service]').focus()")
        follow(page, lambda: page.press("ArrowDown"))
        assert page.text("#title") == "shop" and page.table["parse"][0] == "240.00 s"
        assert page.each(".history .mark", "e.title") == [
            "2023-11-14 22:16:40: shop is now version 2",
            "2023-11-14 22:18:25: incident 1: shop, SIGSEGV"]

        follow(page, lambda: page.drag(*(page.middle(".history .bar", n) for n in (10, 14))))
        page.press("i")
        shared = page.evaluate("location.href")
        page.open("about:blank")
        page.open(shared)
        assert page.table["parse"][0] == "20.00 s"
        assert page.each("#invert", "e.ariaPressed") == ["true"]

        page.open(f"{url}/changes")
        listed = page.each(".prose tbody tr", "[...e.cells].map(cell => cell.textContent)")
        assert listed[0] == ["2023-11-14 22:16:40", "shop", "cpu 0.80 cores -> 1.20 cores (+50%)",
                             "slower code: parse, 50% -> 67% of the total", "1 -> 2"]
        assert listed[1][1] == HOSTILE
        follow(page, lambda: page.click(".prose a", 1))
        assert page.text("#title").startswith(HOSTILE) and HOSTILE in page.table
        page.open(f"{url}/changes")
        follow(page, lambda: page.click(".prose a", 0))
        assert "+80.00 s" in page.table["parse"]

        follow(page, lambda: page.click(".tabs a", 3))
        follow(page, lambda: page.click(".prose a"))
        assert "shop, SIGSEGV" in page.text("#incident h2")
        assert page.each("#incident li", "e.textContent") == ["parse", HOSTILE, "main"]
        assert page.table["parse"][0] == "48.00 s"
        assert page.each("#bars .mark.incident", "e.title") == ["2023-11-14 22:18:25: SIGSEGV"]


def test_a_long_range_is_estimated_with_an_exact_total(serve, tmp_path):
    rng = random.Random(1)
    for n in range(60):
        padding = {"padding": rng.randbytes(100_000).hex()}
        add_window(tmp_path, n + 1, padding, START,
                   cpu=rows("shop", "1", steady=1, spike=30 if n == 37 else 0))
    url = serve(tmp_path).url

    def totals(page):
        (profile,) = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])["profiles"]
        sums = Counter()
        for leaf, value in zip(profile["leaves"], profile["types"][1]["values"]):
            sums[leaf] += value / SECOND
        return sorted(sums.values())

    estimate, exact = get(url)[1], get(f"{url}/?exact=1")[1]

    assert re.search(r"estimated from \d+ of the 60 windows", estimate)
    assert "estimated from" not in exact and totals(exact) == [30, 60]
    assert totals(estimate) == pytest.approx([30, 60], rel=0.05)
    assert sum(totals(estimate)) == pytest.approx(90)


def test_a_bad_address_says_what_to_do(serve, store):
    url = serve(store).url

    for path, status, text in [
            ("/?since=soon", 400, "soon"), ("/?type=heat", 400, "choose one"),
            ("/?since=1h", 404, "it covers 2023-11-14"), ("/?service=none", 404, "choose another"),
            ("/?type=inuse_space", 404, "choose another"), ("/x", 404, "no such page"),
            ("/incidents/2", 404, "no such incident"), ("/incidents/1/../..", 404, "no such"),
            (f"/compare?since={START + 1}&until={START + 9}", 400, "with itself")]:
        reply = get(url + path)
        assert reply[0] == status and text in reply[1], path


def test_it_follows_the_token_rules(serve, store):
    (store / "token").write_text("secret\n")
    guarded = serve(store, "--listen-token-file", store / "token").url

    assert get(serve(store).url, Host="rebound.example")[0] == 403
    assert get(guarded)[0] == get(guarded, Authorization="Bearer guess")[0] == 401
    assert get(guarded, Authorization="Bearer secret", Host="any.example")[0] == 200


def test_it_refuses_to_listen_beyond_loopback_without_a_token(root, spawn, store):
    process = spawn(harness.need("unshare"), "--net", harness.BINARY, "serve", "--listen=:0",
                    "--state-dir", store).wait()

    assert process.status == 2 and "give --listen-token-file" in process.stderr
    assert "start the daemon" in error("serve", "--state-dir", store / "none")


def test_it_gives_up_root(root, serve, store):
    for path in (store, store / "windows"):
        path.chmod(0o750)
    server = serve(store)
    assert get(server.url)[0] == 200

    statuses = proc_texts(server.pid, "task/*/status")
    assert statuses
    for status in statuses:
        assert re.search(r"Uid:(\s+65534){4}\n", status) and re.search(r"CapPrm:\s+0+\n", status)
    server.signal(signal.SIGTERM)
    assert server.wait().status == 0
