"""Settings, and bad input. Whatever can run without privileges does."""
import os
import re
from pathlib import Path

import pytest

from harness import FOREVER_MS, period_ns, wait_until

LEAVE_A_MARK = ("--", "touch", "mark")


def assert_refused(run, *phrases, status=None):
    """One line, which gives the cause and then a remedy."""
    assert run.status > 0 and status in (None, run.status), run.stderr
    assert not run.stdout
    (line,) = run.stderr.splitlines()
    assert re.match(r"smolder: .+; \w.+", line)
    for phrase in phrases:
        assert phrase in line


def test_help_lists_every_documented_setting(unprivileged):
    page = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text()
    documented = set(re.findall(r"^\| `(?:-\w, )?(--[\w-]+)", page, re.MULTILINE))
    run = unprivileged("--help")

    assert (run.status, run.stderr) == (0, "")
    assert "--frequency" in documented
    assert documented <= set(re.findall(r"--[\w-]+", run.stdout.decode()))


def test_each_subcommand_has_its_own_help(unprivileged):
    names = re.findall(r"(?m)^ {7}smolder ([a-z-]+) .*  ", unprivileged("--help").stdout.decode())

    assert {"report", "push", "doctor", "check-config", "copy-heap-library"} <= set(names)
    for name in names:
        for args in ([name, "--help"], [name, "-h"], ["help", name]):
            run = unprivileged(*args)
            text = run.stdout.decode()

            assert (run.status, run.stderr) == (0, "")
            assert text.startswith(f"Usage: smolder {name} ") and text.count(f"smolder {name}") > 1


@pytest.mark.parametrize("args, advice", [
    (["reprot"], "write smolder report"),
    (["--log-level=debug", "doctor"], "write smolder doctor"),
    (["doctor", "1234"], "see smolder doctor --help"),
])
def test_a_stray_word_gets_advice_for_the_command_that_was_meant(unprivileged, args, advice):
    assert_refused(unprivileged(*args), advice, status=2)


def test_version(unprivileged):
    run = unprivileged("--version")

    assert run.status == 0 and re.match(rb"smolder \d+\.\d+\.\d+", run.stdout)


@pytest.mark.parametrize("args", [["--help"], ["check-config", "--config="]])
def test_text_that_cannot_be_written_is_an_error(unprivileged, args):
    with open("/dev/full", "wb") as full:
        assert_refused(unprivileged(*args, stdout=full), "cannot write stdout")


def test_check_config_shows_which_source_won_and_hides_passwords(unprivileged, open_dir):
    path = open_dir / "smolder.conf"
    path.write_text("frequency = 11\ninterval = 11s\nstore-age = 11d\n"
                    "url = http://user:hunter2@127.0.0.1:1\n")
    path.chmod(0o644)
    run = unprivileged("check-config", path, "--frequency=33",
                       env={"SMOLDER_FREQUENCY": "22", "SMOLDER_INTERVAL": "22s"})

    text = run.stdout.decode()
    assert run.status == 0 and "127.0.0.1" in text and "hunter2" not in text
    for pattern in (r"frequency = 33 .*command line", r"interval = 22s .*SMOLDER_INTERVAL",
                    r"store-age = 11d .*smolder\.conf"):
        assert re.search(pattern, text), text


@pytest.mark.parametrize("flags, env, hertz", [
    ([], {}, 100),
    ([], {"SMOLDER_FREQUENCY": "200"}, 200),
    (["--frequency=400"], {"SMOLDER_FREQUENCY": "200"}, 400),
], ids=["file", "variable", "flag"])
def test_each_source_of_settings_reaches_the_capture(smolder, flags, env, hertz):
    (smolder.directory / "smolder.conf").write_text("frequency = 100\n")
    profile = smolder.capture("--config=smolder.conf", *flags, "--", "true", env=env).profile

    assert profile.period == period_ns(hertz)


@pytest.mark.parametrize("flags, phrases", [
    ("--frequncy=9", ["--frequncy", "did you mean --frequency"]),
    ("--zzzzzz", ["--zzzzzz", "--help"]),
    ("--frequency=0", ["--frequency", "1 to 10000"]),
    ("--duration=30", ["--duration", "'30'"]),
    ("--duration=soon", ["--duration", "'soon'"]),
    ("--duration=-1s", ["--duration", "'-1s'"]),
    ("--url=127.0.0.1:1", ["--url", "http://"]),
    ("--url=ftp://127.0.0.1:1", ["--url", "http://"]),
    ("--url=http://127.0.0.1:99999", ["--url", "port"]),
    ("--label=env", ["--label", "KEY=VALUE"]),
    ("--label=9lives=x", ["--label", "9lives"]),
    ("--label=pid=1", ["--label", "reserved"]),
    ("--profile=memroy", ["did you mean memory"]),
    ("--pid=nginx", ["--pid", "nginx"]),
    ("--interval=5s", ["--interval", "daemon"]),
    ("--output=x.png", ["x.png", ".pb.gz"]),
    ("--config=missing.conf", ["missing.conf"]),
    ("--label=a\nb\x1b[2J", ["--label"]),
])
def test_a_bad_flag(unprivileged, flags, phrases):
    run = unprivileged("--config=", "--oneshot", flags, *LEAVE_A_MARK)

    assert_refused(run, *phrases, status=2)
    assert "\x1b" not in run.stderr


def test_an_unknown_key_is_located_and_the_nearest_suggested(unprivileged, open_dir):
    path = open_dir / "smolder.conf"
    path.write_text("# first\nintervall = 5s\n")
    path.chmod(0o644)

    assert_refused(unprivileged("check-config", path), "smolder.conf:2", "did you mean interval")


def test_a_misspelt_variable(unprivileged):
    assert_refused(unprivileged("check-config", "--config=", env={"SMOLDER_INTERVALL": "5s"}),
                   "did you mean SMOLDER_INTERVAL?")


@pytest.mark.parametrize("flags, complaint", [
    (["--heap-overhead=5"], "write a percentage"),
    (["--heap-overhead=0%"], "or off"),
    (["--heap-mode=off", "--profile=memory"], "no source"),
    (["--heap-mode=inject", "--profile=memory"], "by --pid alone"),
])
def test_heap_settings_that_cannot_work(unprivileged, flags, complaint):
    assert_refused(unprivileged("--config=", "--oneshot", *flags), complaint)


@pytest.mark.parametrize("mode", [["--oneshot"], ["--state-dir=state"]], ids=["oneshot", "daemon"])
def test_missing_privileges(unprivileged, spawn, open_dir, mode):
    run = unprivileged("--config=", *mode, "--pid", spawn("cat").pid)

    assert_refused(run, "privileges", "sudo")
    assert [path.name for path in open_dir.iterdir()] == ["smolder"]


def test_a_pid_that_does_not_exist(smolder):
    beyond = Path("/proc/sys/kernel/pid_max").read_text().strip()

    assert_refused(smolder.run("--oneshot", "--pid", beyond), beyond, "no such process")


def test_a_thread_id_leads_to_its_process(smolder, spawn, build):
    pid = spawn(build("threads"), FOREVER_MS, "a").pid
    (tid,) = wait_until(lambda: set(os.listdir(f"/proc/{pid}/task")) - {str(pid)}, "the thread")

    assert_refused(smolder.run("--oneshot", "--pid", tid), "thread", f"--pid {pid}")


def test_a_directory_that_is_no_cgroup(smolder):
    assert_refused(smolder.run("--oneshot", "--cgroup", smolder.directory), "is not a cgroup")


@pytest.mark.parametrize("kind", ["cpu", "memory"])
@pytest.mark.parametrize("command, status", [("no-such-program", 127), ("./x.pb.gz", 126)])
def test_a_command_that_cannot_start_spares_an_existing_file(smolder, kind, command, status):
    path = smolder.directory / "x.pb.gz"
    path.write_text("precious")
    run = smolder.run("--oneshot", "--profile", kind, "-o", path, "--", command)

    assert_refused(run, f"cannot start {command}", status=status)
    assert path.read_text() == "precious" and list(smolder.directory.iterdir()) == [path]


@pytest.mark.parametrize("flag", ["--output", "--stats"])
@pytest.mark.parametrize("path", ["missing/x.pb.gz", "folder.pb.gz", "file/x.pb.gz"])
def test_an_unwritable_path_is_found_before_the_command_runs(smolder, flag, path):
    (smolder.directory / "folder.pb.gz").mkdir()
    (smolder.directory / "file").touch()

    assert_refused(smolder.run("--oneshot", flag, path, *LEAVE_A_MARK), f"cannot write {path}")
    assert sorted(os.listdir(smolder.directory)) == ["file", "folder.pb.gz"]


def test_an_unwritable_stdout_is_found_before_the_command_runs(smolder):
    with open(os.devnull, "rb") as read_only:
        run = smolder.run("--oneshot", "-o", "-", *LEAVE_A_MARK, stdout=read_only)

    assert_refused(run, "cannot write stdout")
    assert not os.listdir(smolder.directory)


def test_a_killed_capture_spares_an_existing_file(smolder):
    path = smolder.directory / "x.pb.gz"
    path.write_text("precious")
    run = smolder.run("--oneshot", "-o", path, "--", "sh", "-c", "kill -KILL $PPID")

    assert run.status == -9
    assert path.read_text() == "precious" and list(smolder.directory.iterdir()) == [path]


def test_a_state_directory_that_cannot_be_made(smolder, spawn):
    (smolder.directory / "file").touch()

    assert_refused(smolder.run("--state-dir=file/state", "--pid", spawn("cat").pid), "file/state")
