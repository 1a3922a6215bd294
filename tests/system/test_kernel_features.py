"""A kernel is judged by what it can do, whatever its version says."""
import signal

import pytest

from harness import need


def test_an_old_version_number_does_not_keep_bpf_away(smolder, build):
    smolder.prefix = [need("setarch"), "--uname-2.6"]
    capture = smolder.capture("--frequency=999", "--", build("chain"), 200)

    assert capture.stats["bpf_walked_samples"] > 100
    assert "warning" not in capture.stderr


@pytest.mark.parametrize("calls", ["pidfd_open", "pidfd_open,bpf"])
def test_a_kernel_like_rhel_8_profiles_a_pid_until_it_exits(smolder, build, burner, calls):
    smolder.prefix = [build("lacking"), calls]
    smolder.forget_indexes()
    target = burner()
    running = smolder.start_capture("--frequency=999", "--duration=1h", "--pid", target.pid,
                                    terminal=True).wait_until_recording()
    target.signal(signal.SIGKILL)
    capture = running.finish()

    assert capture.profile.total("samples", within="outer") > 20
    assert ("perf copies the stacks" in capture.stderr) == ("bpf" in calls)


def test_a_missing_feature_is_named(smolder, build):
    smolder.prefix = [build("lacking"), "openat2"]
    process = smolder.run("--oneshot", "--", "true")

    assert process.status == 1 and "lacks openat2()" in process.stderr
