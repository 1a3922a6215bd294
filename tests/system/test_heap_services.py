"""Leaks in real services that are already running. Cargo and pip fetch some of their parts."""
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import stacks
from harness import HERE, need, wait_until
from heap_figures import MIB, attach, capture, finish, growth_stacks

pytestmark = pytest.mark.long

INJECT = "--heap-mode=inject"
DENSER = "--heap-sample-bytes=64KiB"  # or chance alone would come to 7% of these leaks
RUST_LEAK = 100 * MIB
SECCOMP_PROFILE = Path("/usr/share/containers/seccomp.json")


def first_function(profile, sample_type):
    totals = {}
    for sample in profile.samples:
        totals[sample.names[0]] = totals.get(sample.names[0], 0) + sample.values[sample_type]
    return max(totals, key=totals.get)


def test_redis(smolder, spawn, tmp_path):
    server = tmp_path / "redis-server"  # one program, which goes by its name
    server.symlink_to(need("redis-check-rdb"))
    path = tmp_path / "socket"
    target = spawn(server, "--port", 0, "--unixsocket", path, "--save", "", cwd=tmp_path)
    wait_until(path.exists, "Redis")

    def send(count, *command):
        subprocess.run([need("redis-benchmark"), "-s", path, "-n", str(count), "-P", "20", "-r",
                        "1000000000", *command], check=True, stdout=subprocess.DEVNULL)

    running = attach(smolder, target, INJECT)
    send(200_000, "set", "one", "value")
    send(20_000, "setrange", "key:__rand_int__", "20000", "x")
    profile = finish(running).profile

    leaked = profile.total("inuse_space", within="setrangeCommand")
    assert leaked == pytest.approx(20_000 * 20_000, rel=0.15)
    assert leaked > 0.95 * profile.total("inuse_space")


def test_gunicorn_with_fifty_workers(smolder, spawn, tmp_path):
    path = tmp_path / "socket"
    master = spawn(need("python3"), "-m", "gunicorn", "--preload", "--workers=50",
                   f"--bind=unix:{path}", f"--pythonpath={HERE / 'programs'}", "leaky_app",
                   cwd=tmp_path)
    wait_until(lambda: master.stderr.count("Booting worker") == 50, "the workers")
    running = attach(smolder, master, INJECT, DENSER)
    for _ in range(4000):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(path))
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert b"200 OK" in client.makefile("rb").read()
    result = finish(running)

    each = 100 * sys.getsizeof("0" * 200) + sys.getsizeof((0,) * 100)
    assert result.profile.total("inuse_space", within="remember_visit") == pytest.approx(
        4000 * each, rel=0.15)
    assert "remember_visit" in first_function(result.profile, "inuse_space")
    assert len(stacks.pids(result.profile)) >= 50 and "no samples lost" in result.stderr


@pytest.fixture(scope="module")
def rust_service(tmp_path_factory):
    directory = shutil.copytree(HERE / "programs/rust_service", tmp_path_factory.mktemp("rust"),
                                dirs_exist_ok=True)

    def build(feature):
        subprocess.run([need("cargo"), "build", "--release", f"--features={feature}"],
                       cwd=directory, check=True)
        target = directory / os.environ.get("CARGO_TARGET_DIR", "target")
        return shutil.copy(target / "release/service", directory / f"service-{feature}")
    return build


@pytest.fixture
def contained(spawn, cleanup, tmp_path):
    """Starts a program as nobody in a container of runc's, with the default seccomp profile."""
    def start(program, *args, env=()):
        profile = json.loads(SECCOMP_PROFILE.read_text())
        rules = [rule for rule in profile["syscalls"] if not rule.get("includes", {}).get("caps")]
        binds = [{"destination": path, "source": path, "options": ["rbind", "ro"]}
                 for path in ("/usr", "/lib", "/lib64", "/etc") if os.path.exists(path)]
        (tmp_path / "root").mkdir()
        shutil.copy(program, tmp_path / "root/service")
        (tmp_path / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.2", "root": {"path": "root", "readonly": True},
            "process": {"args": ["/service", *map(str, args)], "cwd": "/", "env": list(env),
                        "user": {"uid": 65534, "gid": 65534}, "noNewPrivileges": True},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                       {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}, *binds],
            "linux": {"namespaces": [{"type": it} for it in ("pid", "mount", "network", "ipc")],
                      "seccomp": profile | {"syscalls": rules}}}))
        runc, name = [need("runc"), "--root", tmp_path / "runc"], f"smolder-test-{os.getpid()}"
        cleanup.callback(subprocess.run, [*runc, "delete", "--force", name])
        runner = spawn(*runc, "run", "--pid-file=pid", name, cwd=tmp_path).expect("ready")
        pid = int(wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text(),
                             "the container"))
        assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
        return runner, pid
    return start


def serve(smolder, runner, pid, *args):
    running = smolder.start_capture(*args, DENSER, "--pid", pid, kinds=["memory"],
                                    terminal=True).wait_until_recording()
    runner.stdin.write(b"x")
    runner.expect("done")
    return finish(running)


def assert_leak_comes_first(profile):
    assert profile.total("inuse_space", within="cache_reply") == pytest.approx(RUST_LEAK, rel=0.1)
    assert profile.total("inuse_space") < 1.1 * RUST_LEAK


@pytest.mark.parametrize("allocator", ["jemalloc", "mimalloc"])
def test_rust_with_an_allocator_linked_in(smolder, spawn, rust_service, allocator):
    target = spawn(rust_service(allocator), 2).expect("ready")

    assert_leak_comes_first(serve(smolder, target, target.pid).profile)


def test_rust_with_jemalloc_in_a_container(smolder, contained, rust_service):
    assert_leak_comes_first(serve(smolder, *contained(rust_service("jemalloc"), 2)).profile)


def test_fast_rust_with_jemalloc_linked_in_gets_its_growth(smolder, contained, rust_service):
    result = serve(smolder, *contained(rust_service("jemalloc"), 5000))

    assert not result.profile.samples and "--heap-overhead off --pid" in result.stderr
    assert growth_stacks(result).total("faults", within="cache_reply") * 4096 == pytest.approx(
        RUST_LEAK, rel=0.15)


def test_fast_rust_with_shared_jemalloc_is_injected_in_a_container(smolder, contained,
                                                                   rust_service):
    started = contained(rust_service(""), 5000, env=["LD_PRELOAD=libjemalloc.so.2"])

    assert_leak_comes_first(serve(smolder, *started, INJECT).profile)


def test_pyarrows_own_allocator_beside_the_library(smolder, tmp_path):
    subprocess.run([need("python3"), "-m", "pip", "install", "--quiet", "--only-binary=:all:",
                    "--target", tmp_path / "packages", "pyarrow"], check=True)
    script = """if True:
        import os, time, pyarrow
        def hoard():
            return [pyarrow.allocate_buffer(4 << 20) for _ in range(50)]
        time.sleep(3)
        kept = hoard()
        os._exit(0)"""
    profile = capture(smolder, "--", need("python3"), "-c", script,
                      env={"PYTHONPATH": str(tmp_path / "packages")}).profile

    assert profile.total("inuse_space", within="hoard") == pytest.approx(200 * MIB, rel=0.1)
