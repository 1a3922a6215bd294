"""--oneshot as a person or a script meets it."""
import os
import re
import shutil
import signal
import stat
import subprocess

import pytest

import pprof_file
import stacks
from harness import FOREVER_MS, NOBODY

SUDO = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


def parse_folded(text):
    lines = [line.rsplit(" ", 1) for line in text.splitlines()]
    counts = {stack: int(count) for stack, count in lines}
    assert len(counts) == len(lines), "a stack is repeated"
    return counts


def test_the_summary_has_the_hottest_functions_whole_stacks_and_losses(smolder, build):
    capture = smolder.capture("--frequency=999", "--", build("shares"), 600)

    rows = re.findall(r"^ +([\d.]+)% +[\d.]+%  (\S+)", capture.stderr, re.MULTILINE)
    assert [name for _, name in rows[:3]] == ["sixty", "thirty", "ten"]
    total = capture.profile.total("samples")
    assert float(rows[0][0]) == pytest.approx(
        100 * capture.profile.total("samples", leaf="sixty") / total, abs=0.06)
    assert f"smolder: {total} samples" in capture.stderr
    assert re.search(r"(100|9\d)\.\d% whole", capture.stderr)
    assert "no samples lost" in capture.stderr


def test_names_cannot_drive_the_terminal_or_break_folded_lines(smolder, build):
    program = smolder.directory / os.fsdecode(b"a\x1b[2J\n;b\xff")
    shutil.copy(build("chain", "-s"), program)
    run = smolder.run("--oneshot", "--frequency=999", "-o", "x.folded", "--", program, 100)

    assert run.status == 0 and "2J" in run.stderr and "\x1b" not in run.stderr
    counts = parse_folded((smolder.directory / "x.folded").read_text())
    hottest = max(counts, key=counts.get).split(";")
    assert all("2J" in name and name.endswith("]") for name in hottest[-4:])


def test_progress_is_not_written_to_a_pipe(smolder):
    stderr = smolder.capture("--", "sleep", 0.7).stderr

    assert "Ctrl-C" not in stderr and "\r" not in stderr and "\x1b" not in stderr


def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_profile(smolder, burner):
    target = burner()
    running = smolder.start_capture("--duration=1h", "--pid", target.pid, terminal=True)
    running.wait_until_recording().process.press_ctrl_c()
    capture = running.finish()

    assert re.search(r"\d+ of 3600 s, \d+ samples", capture.stderr)
    assert capture.profile.total("samples", within="outer") > 0
    assert target.status is None


@pytest.mark.parametrize("how", ["ctrl-c", "SIGINT", "SIGTERM"])
def test_an_interrupt_reaches_the_command_and_keeps_the_profile(smolder, build, how):
    running = smolder.start_capture("--", build("chain"), FOREVER_MS, terminal=True)
    process = running.wait_until_recording().process
    number = getattr(signal, how, signal.SIGINT)
    if how == "ctrl-c":
        process.press_ctrl_c()
    else:
        process.signal(number)

    assert running.finish(status=128 + number).profile.total("samples", within="outer") > 0


@pytest.mark.parametrize("kind", ["cpu", "memory"])
@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -USR1 $$", 138)])
def test_the_exit_status_is_the_commands(smolder, kind, script, status):
    smolder.capture("--", "sh", "-c", script, kinds=[kind], status=status)


def test_a_command_that_outlives_the_duration_runs_to_its_end(smolder):
    running = smolder.start_capture("--duration=100ms", "--", "sh", "-c", "read s; exit $s")
    running.process.expect("waiting for sh to exit").stdin.write(b"7\n")

    running.finish(status=7)


def test_the_commands_streams_are_its_own(smolder):
    running = smolder.start_capture("--", "sh", "-c", "cat; echo complaint >&2")
    running.process.stdin.write(bytes(range(256)))
    running.process.stdin.close()
    capture = running.finish()

    assert capture.stdout == bytes(range(256))
    assert capture.stderr.startswith("complaint\n")


@pytest.mark.parametrize("kind", ["cpu", "memory"])
@pytest.mark.parametrize("command", [
    ["ls", "/proc/self/fd"],
    ["cat", "/proc/self/limits"],
    ["grep", "-E", "^(Sig(Blk|Ign)|Umask|NoNewPrivs|Seccomp)", "/proc/self/status"],
], ids=["descriptors", "limits", "signals"])
def test_the_command_inherits_nothing_from_the_profiler(smolder, spawn, kind, command):
    assert smolder.capture("--", *command, kinds=[kind]).stdout == spawn(*command).wait().stdout


@pytest.mark.parametrize("flags, uid", [([], NOBODY), (["--as-root"], 0)], ids=["user", "as-root"])
def test_under_sudo_the_command_and_the_file_are_the_users(smolder, flags, uid):
    capture = smolder.capture(*flags, "--", "sh", "-c", "id -u; id -ru; id -G", env=SUDO)

    assert set(map(int, capture.stdout.split())) == {uid}
    owner = capture.paths["cpu"].stat()
    assert (owner.st_uid, owner.st_gid) == (NOBODY, NOBODY)


def test_under_sudo_the_users_program_gets_names(smolder, build, open_dir):
    program = shutil.copy(build("heap_mix"), open_dir)
    profile = smolder.capture("--heap-sample-bytes=1", "--", program, 1, kinds=["memory"],
                              env=SUDO).profile

    assert profile.total("inuse_space", within="medium_kept") == 1 << 20


def test_with_no_output_it_picks_a_new_name_and_says_how_to_view_it(smolder):
    names = {re.search(r"go tool pprof \S+ (\S+)", smolder.run("--oneshot", "--", "true").stderr)[1]
             for _ in range(3)}

    assert {path.name for path in smolder.directory.iterdir()} == names and len(names) == 3
    for name in names:
        pprof_file.read(smolder.directory / name)


def test_a_dash_writes_the_profile_to_stdout(smolder, burner):
    run = smolder.run("--oneshot", "--frequency=999", "--duration=200ms", "--pid", burner().pid,
                      "-o", "-")

    assert run.status == 0 and not list(smolder.directory.iterdir())
    assert pprof_file.parse(bytes(run.stdout)).total("samples", within="inner") > 0


@pytest.mark.parametrize("path", ["-", "/dev/stdout"])
def test_the_commands_output_is_kept_out_of_a_profile_on_stdout(smolder, build, path):
    run = smolder.run("--oneshot", "--frequency=999", "--format=pprof", "-o", path, "--",
                      build("chain"), 100)

    assert run.status == 0 and "ready" in run.stderr
    assert pprof_file.parse(bytes(run.stdout)).total("samples", within="inner") > 0


def test_folded_stacks_run_from_root_to_leaf(smolder, build):
    run = smolder.run("--oneshot", "--frequency=999", "-o", "x.folded", "--", build("chain"), 200)

    counts = parse_folded((smolder.directory / "x.folded").read_text())
    assert re.search(r"(^|;)_start;.*;main;outer;middle;inner$", max(counts, key=counts.get))
    assert f"smolder: {sum(counts.values())} samples" in run.stderr


def test_an_existing_file_is_replaced_and_keeps_its_mode(smolder):
    path = smolder.directory / "x.pb.gz"
    path.write_bytes(b"old" * 10000)
    path.chmod(0o600)

    assert smolder.run("--oneshot", "-o", path, "--", "true").status == 0
    pprof_file.read(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_closed_pipe_is_an_error_and_not_a_death(smolder, burner):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        run = smolder.run("--oneshot", "--duration=50ms", "--pid", burner().pid, "-o", "-",
                          stdout=pipe)

    assert run.status == 1 and "cannot write stdout" in run.stderr


def test_with_stderr_closed_messages_do_not_land_in_a_file_that_it_opened(smolder, spawn):
    run = spawn("sh", "-c", 'exec "$@" 2>&-', "sh", smolder.binary, "--config=", "--cache-dir",
                smolder.cache_dir, "--oneshot", "--format=pprof", "-o", "/dev/stdout", "--",
                "test", "!", "-e", "/proc/self/fd/2").wait()

    assert run.status == 0, "the command's stderr is still closed"
    pprof_file.parse(bytes(run.stdout))


def test_a_url_pushes_and_writes_no_file(smolder, build, server):
    run = smolder.run("--oneshot", "--frequency=999", "--url", server.url, "--label=env=test", "--",
                      build("chain"), 200, stdout=subprocess.DEVNULL)

    assert run.status == 0 and not server.refused and not list(smolder.directory.iterdir())
    (push,) = server.series(service_name="chain")
    assert push.labels["env"] == "test"
    assert stacks.count(stacks.running(push.profile, "inner")) > 100


def test_a_profile_that_the_server_refuses_is_kept_in_a_file(smolder, build, server):
    server.fail(400)
    run = smolder.run("--oneshot", "--frequency=999", "--url", server.url, "--", build("chain"),
                      100)

    assert run.status == 1 and "400" in run.stderr
    (path,) = smolder.directory.iterdir()
    assert pprof_file.read(path).total("samples", within="inner") > 50


def test_the_binary_runs_away_from_the_checkout(smolder, build):
    smolder.binary = shutil.copy(smolder.binary, smolder.directory)
    smolder.forget_indexes()
    profile = smolder.capture("--frequency=999", "--", build("chain"), 100, cwd="/").profile

    assert profile.total("samples", within="outer") > 50


def test_nohup_keeps_a_capture_going(smolder, spawn, burner, tmp_path):
    process = spawn("sh", "-c", 'trap "" HUP; exec "$@"', "nohup", smolder.binary,
                    "--config=", "--cache-dir", smolder.cache_dir,
                    "--oneshot", "--pid", burner().pid, "--duration=1500ms", "-o",
                    tmp_path / "x.pb.gz", terminal=True).expect("Ctrl-C to finish")
    process.signal(signal.SIGHUP)

    assert process.wait().status == 0
    assert pprof_file.read(tmp_path / "x.pb.gz").duration_nanos >= 1.5e9
