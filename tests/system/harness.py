"""Runs smolder and its targets. conftest.py hands these classes to the tests as fixtures.

    capture = smolder.capture("--frequency=999", "--", build("chain"), 500)
    assert capture.profile.total("samples", leaf="inner") > 400

Every capture must name its targets, so that the suite is safe on a machine that others use.
"""
import fcntl
import glob
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import termios
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

import pprof_file
import window_file

HERE = Path(__file__).resolve().parent
BINARY = Path(os.environ.get("TEST_SMOLDER") or HERE.parents[1] / "build/smolder").resolve()
SECOND = 10**9
TIMEOUT = 90  # seconds; only a hang gets this far
FOREVER_MS = 300_000  # for a workload that its test ends
NOBODY = 65534


def need(tool):
    """The path of a program, preferring the distribution's own. Skips the test without it."""
    path = shutil.which(tool, path="/usr/bin") or shutil.which(tool)
    return path or shutil.which(tool, path="/usr/local/go/bin") or pytest.skip(f"needs {tool}")


def wait_until(condition, what, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return result


def proc_texts(pid, pattern):
    """Of the files that match in its folder. Descriptors and threads can go at any moment."""
    texts = []
    for path in glob.glob(f"/proc/{pid}/{pattern}"):
        with suppress(FileNotFoundError, ProcessLookupError):
            texts.append(Path(path).read_text(errors="replace"))
    return texts


def is_in_state(process, state):
    return Path(f"/proc/{process.pid}/stat").read_text().split()[2] == state


def period_ns(frequency):
    """The clocks run a tenth of a hertz above --frequency."""
    return 10 * SECOND // (10 * frequency + 1)


def stolen_ns():
    """Time that a hypervisor gave to others. It is sampled, but is in no process's CPU time."""
    return int(Path("/proc/stat").read_text().split()[8]) * SECOND // os.sysconf("SC_CLK_TCK")


def clean_environment():
    """Without whatever would change smolder's behaviour, such as the sudo that ran the tests."""
    return {name: value for name, value in os.environ.items()
            if not name.startswith(("SMOLDER_", "SUDO_", "DEBUGINFOD_"))
            and not name.lower().endswith("_proxy")}


class Builder:
    """Compiles programs/NAME.c, once for each compiler and set of flags."""

    FLAGS = ("-O2", "-Wall", "-Werror", "-D_GNU_SOURCE", "-pthread", "-fomit-frame-pointer",
             "-fno-optimize-sibling-calls", "-fno-builtin", "-Wl,--build-id")

    def __init__(self, directory):
        self._directory, self._built = directory, {}

    def __call__(self, name, *flags, cc="gcc"):
        key = name, flags, cc
        if key not in self._built:
            path = self._directory / str(len(self._built)) / Path(name).name
            path.parent.mkdir(exist_ok=True)
            suffix = ".cc" if (HERE / "programs" / f"{name}.cc").exists() else ".c"
            subprocess.run([need(cc), *self.FLAGS, HERE / "programs" / f"{name}{suffix}", *flags,
                            "-o", path], check=True)
            self._built[key] = path
        return self._built[key]


def _take_terminal():
    fcntl.ioctl(2, termios.TIOCSCTTY, 0)


class Process:
    """A child that leads a session of its own, and whose output is collected as it comes.

    With `terminal`, its stderr is its controlling terminal."""

    def __init__(self, argv, env=None, terminal=False, **options):
        self._terminal, theirs = pty.openpty() if terminal else (None, subprocess.PIPE)
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": theirs}
        self._popen = popen = subprocess.Popen(
            [arg if isinstance(arg, bytes) else str(arg) for arg in argv], bufsize=0,
            env=clean_environment() | (env or {}), start_new_session=True,
            preexec_fn=_take_terminal if terminal else None, **streams | options)
        self.pid, self.stdin = popen.pid, popen.stdin
        self.stdout, self._stderr = bytearray(), bytearray()
        if terminal:
            os.close(theirs)
            popen.stderr = open(self._terminal, "rb", buffering=0)
        self._readers = [threading.Thread(target=self._collect, args=pair, daemon=True)
                         for pair in ((popen.stdout, self.stdout), (popen.stderr, self._stderr))
                         if pair[0]]
        for reader in self._readers:
            reader.start()

    @staticmethod
    def _collect(stream, into):
        try:
            while data := stream.read(65536):
                into += data
        except OSError:
            pass  # a terminal's end of file

    @property
    def stderr(self):
        return self._stderr.decode(errors="backslashreplace")

    @property
    def status(self):
        """None while it runs. It stays a zombie until close(), so its id is never another's."""
        end = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return end and (end.si_status if end.si_code == os.CLD_EXITED else -end.si_status)

    @property
    def cpu_seconds(self):
        """Of its main thread."""
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / SECOND

    def pause(self):
        self.signal(signal.SIGSTOP)
        wait_until(lambda: is_in_state(self, "T"), "it to stop")

    def await_cpu(self, seconds):
        """In any of its threads."""
        clock = ~self.pid << 3 | 2  # as clock_getcpuclockid() gives it
        goal = time.clock_gettime(clock) + seconds
        wait_until(lambda: time.clock_gettime(clock) > goal, f"{seconds} s more of CPU time")

    def expect(self, text):
        """Waits for `text` on either stream."""
        def has_appeared():
            if self.status is not None:
                self.wait()
                assert text.encode() in self.stdout + self._stderr, self.stderr
            return text.encode() in self.stdout + self._stderr
        wait_until(has_appeared, repr(text))
        return self

    def signal(self, number):
        os.kill(self.pid, number)

    def press_ctrl_c(self):
        os.write(self._terminal, b"\x03")

    def wait(self, timeout=TIMEOUT):
        wait_until(lambda: self.status is not None, f"{self._popen.args[0]} to exit", timeout)
        for reader in self._readers:
            reader.join(TIMEOUT)
        return self

    def close(self):
        os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        with self._popen:
            pass


@dataclass
class Capture:
    profiles: dict  # by kind
    paths: dict  # by kind
    stats: dict
    stdout: bytes
    stderr: str
    status: int

    @property
    def profile(self):
        (only,) = self.profiles.values()
        return only


def check_accounts(stats, cpu_profiles):
    """Every CPU sample that was taken is in a profile or counted as lost."""
    delivered = sum(profile.total("samples") for profile in cpu_profiles)
    lost = stats["lost_ring_full"] + stats["lost_no_scratch"] + stats["lost_too_many_stacks"]
    lost += stats["cpu_samples_excluded_late"]
    assert stats["cpu_samples"] == delivered
    # The kinds share their counters of losses.
    if any(stats[f"{kind}_samples_taken"] for kind in ("heap", "offcpu", "fault")):
        assert 0 <= stats["cpu_samples_taken"] - delivered <= lost, stats
    else:
        assert stats["cpu_samples_taken"] == delivered + lost, stats


class Oneshot:
    def __init__(self, smolder, args, kinds, **options):
        stem = smolder.new_path("capture")
        self._stats_path = Path(f"{stem}.json")
        self._paths = {kind: Path(f"{stem}.{kind}.pb.gz" if len(kinds) > 1 else f"{stem}.pb.gz")
                       for kind in kinds}
        self.process = smolder.start("--oneshot", "--profile", ",".join(kinds), "--stats",
                                     self._stats_path, "-o", f"{stem}.pb.gz", *args, **options)

    def wait_until_recording(self):
        """Needs terminal=True, since it goes by the progress line."""
        self.process.expect("Ctrl-C to finish")
        return self

    def resume_and_finish(self):
        """Ends a capture whose agent was paused, as Ctrl-C does."""
        self.process.signal(signal.SIGCONT)
        self.process.signal(signal.SIGINT)
        return self.finish()

    def finish(self, status=0):
        process = self.process.wait()
        assert process.status == status, process.stderr
        profiles = {kind: pprof_file.read(path) for kind, path in self._paths.items()}
        stats = json.loads(self._stats_path.read_text())
        check_accounts(stats, [profiles["cpu"]] if "cpu" in profiles else [])
        print(process.stderr)  # pytest shows it if the test fails
        return Capture(profiles, self._paths, stats, bytes(process.stdout), process.stderr, status)


class Daemon:
    def __init__(self, smolder, args, **options):
        self.state_dir = smolder.state_dir
        self._stats_path = smolder.new_path("daemon").with_suffix(".json")
        self.process = smolder.start("--interval=1s", "--stats", self._stats_path, *args, **options)
        self.process.expect("windows, kept in")

    def window_paths(self):
        return sorted((self.state_dir / "windows").glob("[0-9]*"))

    def wait_for_window(self, number):
        """Windows are numbered from 1, so this works when old ones are being removed."""
        def is_stored():
            assert self.process.status is None, self.process.stderr
            paths = self.window_paths()
            return paths and int(paths[-1].name.split("-")[0]) >= number
        wait_until(is_stored, f"window {number}")

    def stop(self):
        """Sets `stats` and `windows`, once the daemon has kept its promise to go within 5 s."""
        self.process.signal(signal.SIGTERM)
        assert self.process.wait(timeout=5).status == 0, self.process.stderr
        print(self.process.stderr)
        self.stats = json.loads(self._stats_path.read_text())
        self.windows = window_file.read_all(self.state_dir)
        return self


class Smolder:
    """Runs the binary in one test's directory, with none of this machine's settings or state."""

    def __init__(self, spawn, directory, cache_dir):
        self._spawn, self._paths_made = spawn, 0
        self.binary, self.directory, self.cache_dir = BINARY, directory, cache_dir
        self.state_dir = directory / "state"
        self.unwinder = None
        self.prefix = []  # a command that runs the binary
        self.is_confined = False  # to a PID namespace of the test's own

    def new_path(self, prefix):
        self._paths_made += 1
        return self.directory / f"{prefix}-{self._paths_made}"

    def forget_indexes(self):
        """The next run meets every file for the first time."""
        self.cache_dir = self.new_path("cache")

    def start(self, *args, **options):
        is_scoped = any(str(arg).split("=")[0] in ("--", "--pid", "--cgroup") for arg in args)
        assert is_scoped or self.is_confined, "this could profile the whole machine"
        args = (f"--unwinder={self.unwinder}", *args) if self.unwinder else args
        return self._spawn(*self.prefix, self.binary, "--config=", "--cache-dir", self.cache_dir,
                           "--state-dir", self.state_dir, *args,
                           **{"cwd": self.directory} | options)

    def run(self, *args, **options):
        return self.start(*args, **options).wait()

    def start_capture(self, *args, kinds=("cpu",), **options):
        return Oneshot(self, args, kinds, **options)

    def capture(self, *args, status=0, **options):
        return self.start_capture(*args, **options).finish(status)

    def daemon(self, *args, **options):
        return Daemon(self, args, **options)


class Cgroups:
    """Makes cgroups below the one that the tests run in, and removes them."""

    def __init__(self):
        self._made = []

    def new(self, version, parent=None):
        path = (parent or self._own(version)) / f"smolder-test-{os.getpid()}-{len(self._made)}"
        path.mkdir()
        self._made.append(path)
        return path

    def new_throttled(self, share):
        """One whose processes may use only `share` of a CPU between them."""
        return self._new_limited("cpu", "cpu.cfs_quota_us", int(share * 100_000))

    def new_with_memory(self, limit):
        return self._new_limited("memory", "memory.limit_in_bytes", limit)

    def _new_limited(self, controller, v1_file, value):
        is_v1 = re.search(rf"^\d+:([^:]*,)?{controller}[,:]",
                          Path("/proc/self/cgroup").read_text(), re.M)
        path = self.new(1, self._own(1, controller)) if is_v1 else self.new(2)
        limit = path / (v1_file if is_v1 else f"{controller}.max")
        if not limit.exists():
            pytest.skip(f"needs the {controller} controller below this cgroup")
        limit.write_text(str(value))
        return path

    def new_for_labels(self, relative):
        """Makes the path `relative` in the hierarchy that smolder takes labels from."""
        is_v1 = re.search(r"^\d+:([^:]*,)?pids[,:]", Path("/proc/self/cgroup").read_text(), re.M)
        path = self.new(1 if is_v1 else 2)
        for name in relative.split("/"):
            path /= name
            path.mkdir()
            self._made.append(path)
        return path

    @staticmethod
    def _own(version, controller="pids"):
        own = dict(line.split(":", 2)[1:]
                   for line in Path("/proc/self/cgroup").read_text().splitlines())
        for line in Path("/proc/self/mounts").read_text().splitlines():
            _, mount, kind, options = line.split()[:4]
            if version == 2 and kind == "cgroup2":
                return Path(mount + own[""])
            if version == 1 and kind == "cgroup" and controller in options.split(","):
                return Path(mount + next(path for names, path in own.items()
                                         if controller in names.split(",")))
        pytest.skip(f"needs cgroup v{version} mounted")

    @staticmethod
    def command(path, *argv):
        """`argv`, made to start in the cgroup."""
        return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', path, *argv]

    def close(self):
        for path in reversed(self._made):
            wait_until(lambda: not (path / "cgroup.procs").read_text(), f"{path} to empty")
            path.rmdir()
