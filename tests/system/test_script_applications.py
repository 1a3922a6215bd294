"""Real applications in PHP, Ruby and Perl, beside each language's own profiler."""
import http.client
import json
import re
import signal
import socket
import struct
import time
from collections import Counter
from contextlib import closing

import pytest

import stacks
from harness import need, wait_until
from interpreters import SCRIPTS, Interpreter
from test_python import is_whole, shares
from test_scripts import calls_of, is_named

FLAGS = ["--frequency=999", "--lines-wait=1ms"]
FCGI_BEGIN, FCGI_PARAMS, FCGI_STDIN, FCGI_RESPONDER = 1, 4, 5, 1


def connect(path):
    client = socket.socket(socket.AF_UNIX)
    client.connect(str(path))
    return client


def fastcgi(path, **params):
    def record(kind, body):
        return struct.pack(">BBHHxx", 1, kind, 1, len(body)) + body
    pairs = b"".join(struct.pack(">II", len(key) | 1 << 31, len(str(value)) | 1 << 31)
                     + f"{key}{value}".encode() for key, value in params.items())
    with connect(path) as client:
        client.sendall(record(FCGI_BEGIN, struct.pack(">H6x", FCGI_RESPONDER))
                       + record(FCGI_PARAMS, pairs) + record(FCGI_PARAMS, b"")
                       + record(FCGI_STDIN, b""))
        return b"".join(iter(lambda: client.recv(65536), b""))


def get(path, url):
    with closing(http.client.HTTPConnection("localhost")) as client:
        client.sock = connect(path)
        client.request("GET", url)
        response = client.getresponse()
        assert response.status == 200
        return response.read()


def capture_under_load(smolder, pid, request, seconds):
    """The first capture leaves the interpreter's index in the cache."""
    for duration in 0.5, seconds:
        capture = smolder.start_capture(*FLAGS, f"--duration={duration * 1000:.0f}ms", "--pid", pid)
        while capture.process.status is None:
            request()
        profile = capture.finish().profile
    return profile


def assert_whole_and_named(profile, least_with_calls):
    with_calls = [sample for sample in profile.samples if calls_of(sample)]
    faulty = [sample for sample in with_calls if not (is_whole(sample) and is_named(sample))]
    with_unnamed = stacks.count(sample for sample in with_calls if any(
        re.match(r"\[(?!ruby).*\+0x", name) for name in sample.names))
    total = stacks.count(profile.samples)
    print(f"of {total} samples, {stacks.count(with_calls)} have calls, and {stacks.count(faulty)} "
          f"of those are cut or unnamed; {with_unnamed} pass through a stripped library")

    assert stacks.count(with_calls) >= least_with_calls * total > 200
    # No walk gets out of the code that PCRE generates, though the calls are kept.
    faulty = [sample for sample in faulty if not calls_of(sample)[-1].name.startswith("preg_")]
    assert stacks.count(faulty) <= 0.01 * stacks.count(with_calls), stacks.user_names(faulty[0])


def assert_hottest_agree(ours, theirs):
    hot = {name: (shares(ours).get(name, 0), shares(theirs).get(name, 0))
           for name, _ in ours.most_common(10) + theirs.most_common(10)}
    print({name: f"{a:.1%} {b:.1%}" for name, (a, b) in hot.items()})

    assert len(hot) >= 10
    assert all(abs(a - b) < 0.04 for a, b in hot.values()), hot


@pytest.fixture
def fpm(spawn, tmp_path):
    """Starts php-fpm as it is installed. Gives its pid, and a function that asks for a page."""
    def start(max_requests):
        listen, config = tmp_path / "socket", tmp_path / "fpm.conf"
        config.write_text(f"[global]\nerror_log = {tmp_path}/log\n[shop]\nlisten = {listen}\n"
                          f"pm = static\npm.max_children = 2\npm.max_requests = {max_requests}\n")
        server = spawn(need("php-fpm{}.{}".format(*Interpreter("php").version)), "--nodaemonize",
                       "--allow-to-run-as-root", "--fpm-config", config)
        wait_until(listen.exists, "php-fpm's socket")

        def request(**params):
            assert b" bytes" in fastcgi(listen, SCRIPT_FILENAME=SCRIPTS / "shop.php",
                                        REQUEST_METHOD="GET", **params)
        return server.pid, request
    return start


def test_php_fpms_workers_have_calls_from_their_first_sample(smolder, fpm):
    """Each worker serves one request, so most are gone before user space has seen them."""
    profile = capture_under_load(smolder, *fpm(max_requests=1), seconds=1.5)
    running = [sample for sample in profile.samples
               if calls_of(sample) or "execute_ex" in sample.names]
    without = [sample for sample in running if not calls_of(sample)]

    assert len(stacks.pids(profile)) >= 8
    # But for the worker by which the family is recognised.
    assert len({sample.labels["pid"] for sample in without if sample.values["samples"] > 1}) <= 2
    assert stacks.count(without) < 0.1 * stacks.count(running)
    assert profile.total("samples", within="Twig\\Environment::render") > 100


@pytest.mark.all_scripts
def test_twig_under_php_fpm_beside_excimer(smolder, fpm, tmp_path):
    pid, request = fpm(max_requests=0)
    own = tmp_path / "excimer"
    profile = capture_under_load(smolder, pid, lambda: request(OWN_PROFILE=own), seconds=8)
    theirs, ours = Counter(), Counter()

    def plain(name):
        return "closure" if "{closure" in name else re.sub(r"^__TwigTemplate_\w+", "", name)
    for name, count in re.findall(r"Environment::render;(?:.*;)?(.*) (\d+)$", own.read_text(),
                                  re.M):
        theirs[plain(name)] += int(count)
    # Excimer has no frames for functions in C.
    for sample in profile.samples:
        if "Twig\\Environment::render" in sample.names:
            name = [frame.name for frame in calls_of(sample) if frame.file][-1]
            ours[plain(name)] += sample.values["samples"]

    # Excimer's timer has a thread of its own, which runs no PHP.
    assert_whole_and_named(capture_under_load(smolder, pid, request, seconds=4),
                           least_with_calls=0.85)
    assert_hottest_agree(ours, theirs)


@pytest.fixture
def puma(spawn, tmp_path):
    def start(*flags):
        listen = tmp_path / "socket"
        server = spawn(need("puma"), "--bind", f"unix://{listen}", "--environment=production",
                       "--preload", *flags, SCRIPTS / "shop.ru").expect("booted")
        return server.pid, lambda url="/cart/200": get(listen, url)
    return start


def test_pumas_forked_workers(smolder, puma):
    profile = capture_under_load(smolder, *puma("--workers=2", "--threads=2"), seconds=1)

    assert_whole_and_named(profile, least_with_calls=0.85)
    assert profile.total("samples", within="Sinatra::Base#call!") > 0.6 * profile.total("samples")


@pytest.mark.all_scripts
def test_sinatra_under_puma_beside_stackprof(smolder, puma):
    pid, request = puma("--workers=1", "--threads=1")
    request("/start")
    profile = capture_under_load(smolder, pid, request, seconds=8)
    theirs = Counter()

    def plain(name):
        name = re.sub(r"^.* in |(?<=__tilt_).*", "", name)
        return "collector" if re.match(r"[\[(](garbage|mark|sweep)", name) else name
    for name, count in json.loads(request("/stop")):
        theirs[plain(name)] += count

    assert_whole_and_named(profile, least_with_calls=0.98)
    assert_hottest_agree(stacks.tally(filter(calls_of, profile.samples),
                                      lambda sample: plain(calls_of(sample)[-1].name)), theirs)


@pytest.mark.all_scripts
def test_pod_man_beside_a_timer_in_perl(smolder, spawn):
    target = spawn(need("perl"), SCRIPTS / "manual.pl").expect("ready")
    profile = capture_under_load(smolder, target.pid, lambda: time.sleep(0.1), seconds=8)
    target.signal(signal.SIGTERM)
    theirs = Counter({name: int(count) for name, count
                      in re.findall(r"^(\S+) (\d+)$", target.wait().stdout.decode(), re.M)})

    assert_whole_and_named(profile, least_with_calls=0.98)
    assert_hottest_agree(stacks.tally(filter(calls_of, profile.samples),
                                      lambda sample: calls_of(sample)[-1].name), theirs)
