"""smolder doctor."""
import re
import shutil
import subprocess

import pytest

from harness import FOREVER_MS, need


@pytest.fixture
def doctor(smolder, spawn):
    def run(*args):
        process = spawn(smolder.binary, "doctor", "--config=", "--cache-dir", smolder.cache_dir,
                        "--state-dir", smolder.state_dir, *args).wait()
        print(process.stdout.decode(), process.stderr)
        return process.status, process.stdout.decode()
    return run


def test_a_sound_host_and_server_pass_and_only_the_doctor_is_sampled(doctor, smolder, server,
                                                                     burner, tmp_path):
    (tmp_path / "settings").write_text(f"pid = {burner().pid}\n")
    status, report = doctor("--url", server.url, "--config", tmp_path / "settings")

    assert status == 0 and "FAIL" not in report and "samples of itself" in report
    for topic in ("kernel", "BTF", "privileges", "programs", "uprobes", "heap library", "server"):
        assert re.search(f"^ok +{topic} ", report, re.M), topic
    assert [push.labels["service_name"] for push in server.accepted] == ["smolder-doctor"]
    assert not smolder.state_dir.exists()


def test_each_failure_has_its_remedy(unprivileged, server):
    server.fail(401)
    process = unprivileged("doctor", "--config=", "--state-dir=/dev/null/state", "--url",
                           server.url.replace("//", "//me:secret@"))
    report = process.stdout.decode()

    assert process.status == 1 and "secret" not in report + process.stderr
    for topic, cause, remedy in (("privileges", "CAP_BPF", "sudo"), ("server", "401", "check"),
                                 ("state-dir", "Not a directory", "--state-dir")):
        assert re.search(f"^FAIL +{topic} .*{cause}.*\n +fix: .*{remedy}", report, re.M), report


def test_a_process_is_told_what_spoils_its_profile(doctor, burner, build, tmp_path):
    stripped = shutil.copy(build("chain", "-static"), tmp_path / "stripped")
    subprocess.run([need("strip"), stripped], check=True)
    sound, unnamed = burner(), burner(stripped)
    status, report = doctor("--pid", sound.pid, "--pid", unnamed.pid)
    _, of_sound, of_unnamed = re.split(r"ok +process ", report)

    assert status == 0
    assert re.search(r"allocator can be probed in \S*libc", of_sound)
    assert "unnamed frames in " + str(build("chain")) not in of_sound
    assert re.search(f"unnamed frames in {stripped}.*\n +fix: do not strip", of_unnamed)
    assert re.search("no malloc.*\n +fix: .*--profile faults", of_unnamed)


def test_an_idle_master_is_judged_by_its_workers(doctor, spawn, build):
    master = spawn("sh", "-c", f'"$0" {FOREVER_MS} & wait', build("chain")).expect("ready")
    _, report = doctor("--pid", master.pid)

    assert re.search(f"^ok +process .* 2 processes.*runs {build('chain')}", report, re.M | re.S)
    assert re.search(r"^ok +stacks +(99|100)% whole", report, re.M)
    assert "used no CPU" in doctor("--pid", master.pid, "--no-children")[1]


def test_stacks_that_stop_are_blamed_on_their_file(doctor, burner):
    _, report = doctor("--pid", burner().pid, "--unwinder=fp")

    assert re.search(r"^warn +stacks +\d+% stop in /.*\n +fix: .*--unwinder", report, re.M)


def test_node_needs_no_flag(doctor, spawn):
    script = "console.log('ready'); for (let x = 0; Date.now();)"
    node = spawn(need("node"), "-e", script + " for (let i = 0; i < 1e6; i++) x ^= i * i;")
    _, report = doctor("--pid", node.expect("ready").pid, "--debug-dir=/nonexistent")

    assert re.search("^ok +node +its frames can be read", report, re.M)
    assert "perf map" not in report


def test_a_32_bit_process_is_named_as_such(doctor, spawn, tmp_path):
    (tmp_path / "spin.s").write_text(".globl _start\n_start: jmp _start\n")
    subprocess.run([need("gcc"), "-m32", "-nostdlib", "-static", "spin.s", "-o", "spin"],
                   cwd=tmp_path, check=True)
    try:
        target = spawn(tmp_path / "spin")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")

    assert "32-bit program" in doctor("--pid", target.pid)[1]


def test_a_missing_process_fails(doctor):
    status, report = doctor("--pid", 2**31 - 1)

    assert status == 1 and "no such process" in report
