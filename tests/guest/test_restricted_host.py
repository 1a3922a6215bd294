"""What smolder and its doctor say on a host that is set against them."""
import re

import pytest

import guest


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Lockdown and Yama cannot be undone, so they come last."""
    script = """
        try() {
            smolder doctor >$1.doctor 2>&1 && echo 0 >$1.status || echo $? >$1.status
            smolder --oneshot -o $1.pb.gz -- true 2>$1.log || true
        }
        mount -t tmpfs none /sys/kernel/btf
        try btf
        umount /sys/kernel/btf

        mount -t tmpfs -o size=1m none /var/lib
        sysctl -w kernel.perf_event_max_sample_rate=10 net.core.bpf_jit_enable=0
        sysctl -w kernel.yama.ptrace_scope=3
        mount -t securityfs none /sys/kernel/security
        echo confidentiality >/sys/kernel/security/lockdown
        try lockdown
    """
    return guest.run(guest.Kernel("6.1"), script, tmp_path_factory.mktemp("guest"))


@pytest.mark.parametrize("case, verdict, topic, cause, remedy", [
    ("btf", "FAIL", "BTF", "is missing", "CONFIG_DEBUG_INFO_BTF"),
    ("lockdown", "FAIL", "lockdown", "confidentiality", "lockdown=integrity"),
    ("lockdown", "warn", "sysctls", "perf_event_max_sample_rate is 10", "--frequency"),
    ("lockdown", "warn", "sysctls", "compiler is off", "bpf_jit_enable=1"),
    ("lockdown", "warn", "sysctls", "ptrace_scope is 3", "2 or less"),
    ("lockdown", "warn", "state-dir", "only 1", "free some space"),
])
def test_the_doctor_gives_each_cause_and_its_remedy(out, case, verdict, topic, cause, remedy):
    report = (out / f"{case}.doctor").read_text()

    assert (out / f"{case}.status").read_text() == "1\n"
    assert re.search(f"^{verdict} +{topic} .*{cause}.*\n +fix: .*{remedy}", report, re.M), report


@pytest.mark.parametrize("case, cause", [("btf", "CONFIG_DEBUG_INFO_BTF"),
                                         ("lockdown", "lockdown=integrity")])
def test_a_capture_fails_with_one_line_that_names_the_cause(out, case, cause):
    (line,) = (out / f"{case}.log").read_text().splitlines()

    assert cause in line
