"""Inlined frames, files and lines, wherever the debug information is kept."""
import http.server
import os
import random
import re
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest

import elf_layout
import offline
import pprof_file
import stacks
from harness import FOREVER_MS, HERE, NOBODY, need, proc_texts, wait_until

SOURCE = HERE / "programs/inlined.c"
WITH_INLINES = ["main", "holder", "first", "second", "leaf"]
SYMBOLS_ONLY = ["main", "holder", "leaf"]
NAMELESS = []


def run(tool, *args, **options):
    subprocess.run([need(tool), *args], check=True, **options)


def own_frames(samples, pid=None):
    """The frames that the program itself has in its hottest stack, from main to leaf."""
    samples = [sample for sample in samples if pid in (None, sample.labels["pid"])]
    frames = stacks.user_frames(max(samples, key=lambda sample: sample.values["samples"]))
    names = [frame.name for frame in frames]
    last = next((i for i, name in enumerate(names) if name.endswith("leaf")), -1)
    return frames[names.index("main"):last + 1] if "main" in names else []


def names(profile, pid=None):
    return [frame.name for frame in own_frames(profile.samples, pid)]


def capture(smolder, program, *args, **options):
    return smolder.capture("--frequency=999", *args, "--", program, 100, **options)


def assert_has_lines(profile):
    frames = own_frames(profile.samples)
    text = SOURCE.read_text().splitlines()
    assert [frame.name for frame in frames] == WITH_INLINES
    assert [frame.inlined for frame in frames] == [False, False, True, True, False]
    for frame in frames[:-1]:
        assert frame.file == str(SOURCE)
        assert f"/* in {frame.name} */" in text[frame.line - 1]
    mapping = frames[0].mapping
    assert mapping.has_filenames and mapping.has_line_numbers and mapping.has_inline_frames


def split(program, directory, *options):
    """A stripped copy and its debug file."""
    directory.mkdir(exist_ok=True)
    stripped, debug = directory / "app", directory / "app.debug"
    run("objcopy", "--only-keep-debug", *options, program, debug)
    run("strip", "-o", stripped, program)
    return stripped, debug


def install(debug, debug_dir, like=None):
    build_id = elf_layout.build_id(like or debug)
    path = debug_dir / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.move(debug, path))


@pytest.fixture
def program(build):
    return build("inlined", "-g")


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-gdwarf-2", "-g1", "-gdwarf-4", "-gdwarf-5",
                                   "-g -no-pie -gz", "-g -gdwarf64"])
def test_dwarf_gives_inlined_frames_and_lines(smolder, build, cc, flags):
    profile = capture(smolder, build("inlined", *flags.split(), cc=cc)).profile

    assert_has_lines(profile)
    for frame in own_frames(profile.samples):
        if (cc, flags) == ("clang", "-g1"):  # which does not say where functions are declared
            assert frame.start_line == 0
        else:
            assert f" {frame.name}(int " in SOURCE.read_text().splitlines()[frame.start_line - 1]


def test_a_program_without_dwarf_claims_no_lines(smolder, build):
    frames = own_frames(capture(smolder, build("inlined")).profile.samples)

    assert [(frame.name, frame.line) for frame in frames] == [(name, 0) for name in SYMBOLS_ONLY]
    assert not frames[0].mapping.has_line_numbers and not frames[0].mapping.has_inline_frames


@pytest.mark.parametrize("compression", ["none", "zlib", "zlib-gnu", "zstd"])
def test_a_debug_file_counts_from_when_it_is_installed(smolder, program, tmp_path, compression):
    stripped, debug = split(program, tmp_path, f"--compress-debug-sections={compression}")

    assert names(capture(smolder, stripped, "--debug-dir=none:debug").profile) == NAMELESS
    install(debug, tmp_path / "debug")
    assert_has_lines(capture(smolder, stripped, "--debug-dir=none:debug").profile)


@pytest.mark.parametrize("place", [".", ".debug", "debug{here}"])
def test_a_debug_link_is_followed_if_the_crc_matches(smolder, build, tmp_path, place):
    stripped, debug = split(build("inlined", "-g", "-Wl,--build-id=none"), tmp_path)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    directory = tmp_path / place.format(here=tmp_path)
    directory.mkdir(parents=True, exist_ok=True)
    debug = debug.rename(directory / debug.name)

    assert_has_lines(capture(smolder, stripped, "--debug-dir=debug").profile)
    debug.write_bytes(debug.read_bytes() + b"x")
    assert names(capture(smolder, stripped, "--debug-dir=debug").profile) == NAMELESS


def test_debug_files_of_another_build_or_another_user_are_refused(smolder, build, program,
                                                                  tmp_path):
    stripped, debug = split(program, tmp_path)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped)
    os.chown(debug, NOBODY, NOBODY)
    _, other = split(build("inlined", "-g", "-Dleaf=other_leaf"), tmp_path / "other")
    install(other, tmp_path / "debug", like=program)

    assert names(capture(smolder, stripped, "--debug-dir=debug").profile) == NAMELESS


@pytest.mark.parametrize("link", ["../../common", "/usr/lib/debug/common"])
def test_dwz_files_are_found_or_their_absence_is_logged(smolder, build, program, tmp_path, link):
    stripped, debug = split(program, tmp_path)
    _, sibling = split(build("inlined", "-g", "-DSIBLING"), tmp_path / "sibling")
    run("dwz", "-m", tmp_path / "common", "-M", link, debug, sibling)
    install(debug, tmp_path / "debug")

    without = capture(smolder, stripped, "--debug-dir=debug")
    assert names(without.profile) == SYMBOLS_ONLY
    assert f"is in {link}, which is missing" in without.stderr
    (tmp_path / "common").rename(tmp_path / "debug/common")
    assert_has_lines(capture(smolder, stripped, "--debug-dir=debug").profile)


def test_mini_debug_info_gives_names(smolder, program, tmp_path):
    stripped, debug = split(program, tmp_path)
    run("objcopy", "--strip-debug", debug)
    run("xz", debug)
    run("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", stripped)

    assert names(capture(smolder, stripped).profile) == SYMBOLS_ONLY


def test_the_distributions_debug_symbols_need_no_wait(smolder, program):
    if not Path("/usr/share/doc/libc6-dbg").exists():
        pytest.skip("needs libc6-dbg")
    smolder.forget_indexes()
    profile = capture(smolder, program, "--lines-wait=1ms").profile

    assert profile.total("samples", within="__libc_start_call_main") > 50


def test_each_container_gets_the_names_of_its_own_debug_file(smolder, build, spawn, tmp_path):
    (tmp_path / "debug").mkdir()
    stripped, pids = None, {}
    for name in ("aa_leaf", "bb_leaf", None):
        program = build("inlined", "-g", "-Wl,--build-id=0x1234abcd", f"-Dleaf={name or 'leaf'}")
        own, debug = split(program, tmp_path / str(name))
        stripped = stripped or own
        if name:
            install(debug, own.parent)
        pids[name] = spawn(need("unshare"), "--mount", "sh", "-c",
                           'mount --bind "$0" "$1" && exec "$2" "$3"', own.parent,
                           tmp_path / "debug", stripped, FOREVER_MS).expect("ready").pid
    profile = smolder.capture("--frequency=999", "--duration=500ms", "--debug-dir=debug",
                              *(f"--pid={pid}" for pid in pids.values())).profile

    for name, pid in pids.items():
        assert names(profile, pid) == (WITH_INLINES[:-1] + [name] if name else NAMELESS)


@pytest.mark.parametrize("section", [".debug_info", ".debug_abbrev", ".debug_line"])
def test_broken_dwarf_costs_only_lines_and_is_logged_once(smolder, program, tmp_path, section):
    data = bytearray(program.read_bytes())
    where = elf_layout.sections(data)[section]
    data[where] = random.Random(section).randbytes(where.stop - where.start)
    broken = tmp_path / "broken"
    broken.write_bytes(data)
    broken.chmod(0o755)
    first, second = capture(smolder, broken), capture(smolder, broken)

    assert names(first.profile) == names(second.profile) == SYMBOLS_ONLY
    assert (first.stderr + second.stderr).count(f"no lines or inlined frames for {broken}") == 1


@pytest.mark.timed
def test_the_daemon_gains_lines_in_later_windows(smolder, build, burner, tmp_path):
    large = shutil.copy(build("inlined", "-g"), tmp_path / "large")
    os.truncate(large, 1 << 20)  # or its lines would come with its names
    target = burner(large)
    smolder.forget_indexes()
    daemon = smolder.daemon("--frequency=99", "--pid", target.pid, "--debug-dir=none")
    daemon.wait_for_window(1)
    wait_until(lambda: any(b"second\0" in path.read_bytes()
                           for path in smolder.cache_dir.glob("*.index")), "lines")
    daemon.wait_for_window(len(daemon.window_paths()) + 2)
    profiles = [window.profiles["cpu"] for window in daemon.stop().windows]
    found = [names(profile) for profile in profiles if profile.samples]

    assert found[0] == SYMBOLS_ONLY and WITH_INLINES in found


class Debuginfod(http.server.ThreadingHTTPServer):
    """Serves `files` by build-id, once `answering` is set."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            build_id = self.path.split("/")[2]
            self.server.asked.append(build_id)
            self.server.answering.wait()
            path = self.server.files.get(build_id)
            body = path.read_bytes() if path else b""
            self.send_response(200 if path else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.files, self.asked, self.answering = {}, [], threading.Event()
        self.env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{self.server_port}"}


@pytest.fixture
def debuginfod(smolder):
    smolder.forget_indexes()
    with Debuginfod() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def test_debuginfod_is_asked_once_and_no_download_is_kept(smolder, program, tmp_path, debuginfod):
    stripped, debug = split(program, tmp_path)
    debuginfod.files[elf_layout.build_id(program)] = debug
    debuginfod.answering.set()

    for _ in range(2):
        assert_has_lines(capture(smolder, stripped, env=debuginfod.env).profile)
    assert debuginfod.asked.count(elf_layout.build_id(program)) == 1
    assert not list((smolder.cache_dir / "downloads").iterdir())


def test_a_wrong_file_from_debuginfod_is_refused(smolder, build, program, tmp_path, debuginfod):
    stripped, _ = split(program, tmp_path)
    debuginfod.files[elf_layout.build_id(program)] = build("inlined", "-g", "-Dleaf=other_leaf")
    debuginfod.answering.set()
    result = capture(smolder, stripped, env=debuginfod.env)

    assert names(result.profile) == NAMELESS
    assert "debuginfod sent another file" in result.stderr


def named_later(path, *args, **options):
    out = path.with_name("named.pb.gz")
    offline.run("report", path, *args, "-o", out, **options)
    return pprof_file.read(out)


@pytest.mark.parametrize("flags", [(), ("-fuse-ld=lld",), ("-no-pie",)])
def test_report_names_a_stripped_program_later_from_its_debug_file(smolder, build, tmp_path, flags):
    stripped, debug = split(build("inlined", "-g", *flags), tmp_path / "bin")
    (tmp_path / "debug").mkdir()
    debug = debug.rename(tmp_path / "debug/app.debug")
    result = capture(smolder, stripped)
    path, named = result.paths["cpu"], re.search(r"([\d.]+)% of frames have names", result.stderr)

    assert names(result.profile) == NAMELESS and 10 < float(named[1]) < 50
    assert f"unnamed code in {stripped}; do not strip it" in result.stderr
    assert "--debug-dir" in offline.run("report", path).stdout.decode()
    frames = own_frames(named_later(path, "--debug-dir", debug.parent).samples)
    assert [frame.name for frame in frames] == WITH_INLINES
    assert "/* in second */" in SOURCE.read_text().splitlines()[frames[3].line - 1]
    shutil.copy(build("inlined", "-g", "-Dleaf=other_leaf"), debug)
    assert names(named_later(path, "--debug-dir", debug.parent)) == NAMELESS


def test_report_asks_debuginfod_once_for_the_names(smolder, program, tmp_path, debuginfod):
    stripped, debug = split(program, tmp_path / "bin")
    debuginfod.files[elf_layout.build_id(program)] = debug.rename(tmp_path / "served")
    debuginfod.answering.set()
    path = capture(smolder, stripped).paths["cpu"]

    for _ in range(2):
        env = debuginfod.env | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        assert names(named_later(path, env=env)) == WITH_INLINES
    assert debuginfod.asked.count(elf_layout.build_id(program)) == 1


def descendants(pid):
    children = [int(child) for child in "".join(proc_texts(pid, f"task/{pid}/children")).split()]
    return children + [other for child in children for other in descendants(child)]


@pytest.mark.timed
def test_a_silent_debuginfod_holds_up_no_window(smolder, build, burner, debuginfod):
    target = burner(build("inlined"))
    daemon = smolder.daemon("--frequency=99", "--pid", target.pid, "--debug-dir=none",
                            env=debuginfod.env)
    wait_until(lambda: debuginfod.asked, "a request")
    start = time.monotonic()
    daemon.wait_for_window(len(daemon.window_paths()) + 2)

    assert time.monotonic() - start < 5
    downloader = descendants(daemon.process.pid)[-1]
    assert os.getpriority(os.PRIO_PROCESS, downloader) == 19
    assert f"Uid:\t{NOBODY}" in Path(f"/proc/{downloader}/status").read_text()
    assert names(daemon.stop().windows[1].profiles["cpu"]) == SYMBOLS_ONLY


def test_a_capture_waits_only_so_long_for_lines(smolder, build, debuginfod):
    start = time.monotonic()
    result = capture(smolder, build("inlined"), "--lines-wait=500ms", env=debuginfod.env)

    assert time.monotonic() - start < 8
    assert names(result.profile) == SYMBOLS_ONLY
    assert "lines were not read in time" in result.stderr
