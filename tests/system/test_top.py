"""smolder top, in a terminal that tmux provides."""
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

import harness
from harness import FOREVER_MS, SECOND, wait_until
from offline import add_window, error

MIB = 1 << 20


class Terminal:
    def __init__(self, directory, *args):
        self._tmux = [harness.need("tmux"), "-u", "-f", "/dev/null", "-S", directory / "tmux"]
        command = shlex.join(map(str, [harness.BINARY, "top", *args]))
        self._run("new-session", "-d", "-x", 100, "-y", 24, "sh", "-c",
                  f"{command}; echo status $?; exec sleep 300",
                  env=harness.clean_environment() | {"TMPDIR": str(directory), "LC_ALL": "C.UTF-8"})

    def _run(self, *args, **options):
        return subprocess.run([*self._tmux, *map(str, args)], check=True, capture_output=True,
                              text=True, **options).stdout

    def expect(self, pattern):
        screens = [""]

        def has_appeared():
            screens[0] = self._run("capture-pane", "-p")
            return re.search(pattern, screens[0])
        try:
            wait_until(has_appeared, repr(pattern), timeout=30)
        finally:
            print(screens[0])
        return screens[0]

    def press(self, *keys):
        self._run("send-keys", *keys)

    def resize(self, columns, rows):
        self._run("resize-window", "-x", columns, "-y", rows)

    @property
    def top_pid(self):
        shell = int(self._run("display-message", "-p", "#{pane_pid}"))
        return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())

    def close(self):
        self._run("kill-server")


@pytest.fixture
def terminal(tmp_path, cleanup):
    def start(*args):
        started = Terminal(tmp_path, *args)
        cleanup.callback(started.close)
        return started
    return start


def add(store, number, parse):
    def cpu(service, stack, seconds):
        return stack, [seconds * 19, seconds * SECOND], {"service_name": service}

    add_window(store, number,
               cpu=[cpu("shop", "main;checkout;parse;memcpy@/usr/lib/libc.so.6", parse),
                    cpu("shop", "main;search;parse", 2), cpu("shop", "main;render", 3),
                    cpu("db\x1b[2J\u6570", "main;scan", 4)],
               memory=[("main;cache", [1, 20 * MIB, 1, 64 * MIB], {"service_name": "shop"})])


def test_keys_lead_from_services_to_callers(terminal, tmp_path):
    add(tmp_path, 1, parse=6)
    top = terminal("--state-dir", tmp_path)

    screen = top.expect(r"1\.10 cores +73\.3% \|+ +shop(.|\n)*q quit")
    assert "db\\x1b[2J\u6570" in screen and "scan" in screen
    top.press("Down", "Enter")
    assert "scan" not in top.expect(r"\n\n.*of shop\n +0\.80 cores +72\.7% .* parse(.|\n)*callers")
    top.press("Enter")
    top.expect(r"callers of parse, in shop\n +0\.60 cores .* checkout\n +0\.20 cores .* search")
    add(tmp_path, 2, parse=1)
    top.expect(r"0\.20 cores .* search\n +0\.10 cores .* checkout")
    top.press("Left", "a")
    top.expect("memcpy")
    top.press("t")
    top.expect(r"alloc_space .*\n +2\.0 MiB/s .* cache")
    top.press("t")
    top.expect(r"inuse_space .*\n +64\.0 MiB .* cache")
    top.resize(30, 6)
    top.expect(r"64\.0 MiB.*\nEnter callers")
    top.press("q")
    top.expect("status 0")


def test_it_captures_a_command_and_leaves_nothing(root, terminal, build, tmp_path, cache_dir):
    top = terminal("--cache-dir", cache_dir, "--", build("chain"), FOREVER_MS)

    top.expect(r"capturing the chosen processes(.|\n)*chain\n(.|\n)*cores .* inner")
    children = Path(f"/proc/{top.top_pid}/task/{top.top_pid}/children").read_text().split()
    top.press("q")
    top.expect("status 0")

    assert not list(tmp_path.glob("smolder-top-*"))
    wait_until(lambda: not any(is_running(pid) for pid in children), "its children to end")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_its_capture_ends_even_if_it_is_killed(root, terminal, burner, tmp_path, cache_dir):
    top = terminal("--cache-dir", cache_dir, "--pid", burner().pid)
    top.expect("inner")

    os.kill(top.top_pid, signal.SIGKILL)

    wait_until(lambda: not list(tmp_path.glob("smolder-top-*")), "its store to go")


def test_mistakes_name_their_remedy(terminal, tmp_path):
    assert "needs a terminal" in error("top", "--state-dir", tmp_path)
    terminal("--pid", 2**22 - 1).expect(r"the capture has stopped: .*4194303(.|\n)*status 2")


def test_the_daemon_does_not_load_ncurses():
    assert "curses" not in subprocess.run(["ldd", harness.BINARY], capture_output=True,
                                          check=True, text=True).stdout
