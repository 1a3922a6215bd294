"""What smolder and its doctor say on a host that is set against them."""
import re

import pytest

import guest
import pprof_file
from test_kernels import assert_exact_heap
from test_verifier import assert_far_below_the_limit


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Lockdown and Yama cannot be undone, so they come last."""
    script = """
        try() {
            smolder doctor >$1.doctor 2>&1 && echo 0 >$1.status || echo $? >$1.status
            smolder --oneshot --duration 500ms --pid $spinner -o $1.pb.gz 2>$1.log
        }
        mkdir /sys/fs/cgroup/empty
        smolder --oneshot --profile cpu,memory,faults --heap-snapshot peak --cgroup /empty \
            --heap-mode preload -o all.pb.gz -- sh -c 'cat /proc/$PPID/fdinfo/* >fdinfo || true'

        work spin &
        spinner=$!
        smolder --oneshot --unwinder perf --duration 12s --frequency 49 -o phases.pb.gz &
        phases=$!

        mount -t securityfs none /sys/kernel/security
        echo integrity >/sys/kernel/security/lockdown
        sysctl -w net.core.bpf_jit_harden=2
        try hardened
        smolder --oneshot --profile cpu,offcpu,faults,memory --heap-sample-bytes 1 \
            -o hardened.pb.gz -- work allocate true
        sysctl -w net.core.bpf_jit_harden=0
        wait $phases

        mount -t tmpfs none /sys/kernel/btf
        sysctl -w kernel.kptr_restrict=2
        try btf
        sysctl -w kernel.kptr_restrict=0
        umount /sys/kernel/btf

        mount -t tmpfs -o size=1m none /var/lib
        sysctl -w kernel.perf_event_max_sample_rate=10 net.core.bpf_jit_enable=0
        sysctl -w kernel.yama.ptrace_scope=3
        echo confidentiality >/sys/kernel/security/lockdown
        try lockdown
        kill $spinner
    """
    work = guest.compile_program("work", tmp_path_factory.mktemp("programs"))
    return guest.run(guest.Kernel("6.1"), script, tmp_path_factory.mktemp("guest"), programs=[work],
                     timeout_s=400)


@pytest.mark.parametrize("case, verdict, topic, cause, remedy", [
    ("btf", "warn", "BTF", "is missing", "CONFIG_DEBUG_INFO_BTF"),
    ("btf", "warn", "programs", "perf copies the stacks", "warnings above"),
    ("lockdown", "warn", "lockdown", "confidentiality", "lockdown=integrity"),
    ("lockdown", "warn", "programs", "perf copies the stacks", "lockdown=integrity"),
    ("lockdown", "warn", "sysctls", "perf_event_max_sample_rate is 10", "--frequency"),
    ("lockdown", "warn", "sysctls", "compiler is off", "bpf_jit_enable=1"),
    ("lockdown", "warn", "sysctls", "ptrace_scope is 3", "2 or less"),
    ("lockdown", "warn", "state-dir", "only 1", "free some space"),
])
def test_the_doctor_gives_each_cause_and_its_remedy(out, case, verdict, topic, cause, remedy):
    report = (out / f"{case}.doctor").read_text()

    assert (out / f"{case}.status").read_text() == "0\n"
    assert re.search(f"^{verdict} +{topic} .*{cause}.*\n +fix: .*{remedy}", report, re.M), report


@pytest.mark.parametrize("case, cause", [("btf", "CONFIG_DEBUG_INFO_BTF"),
                                         ("lockdown", "lockdown=integrity")])
def test_a_capture_works_and_one_line_names_what_it_lacks(out, case, cause):
    (line,) = [line for line in (out / f"{case}.log").read_text().splitlines() if cause in line]
    names = {tuple(frame.name for frame in sample.frames if not frame.is_kernel)
             for sample in pprof_file.read(out / f"{case}.pb.gz").samples}

    assert "perf copies the stacks" in line
    assert {(*stack[:3], stack[-1]) for stack in names} == {("inner", "outer", "main", "_start")}


def test_a_hardened_compiler_and_integrity_lockdown_cost_nothing(out):
    profile = pprof_file.read(out / "hardened.pb.gz")

    assert not re.search("^(warn|FAIL) +(programs|lockdown|uprobes|sysctls)",
                         (out / "hardened.doctor").read_text(), re.M)
    assert "perf copies" not in (out / "hardened.log").read_text()
    assert {sample.names[-1] for sample in profile.samples} == {"_start"}
    assert_exact_heap(pprof_file.read(out / "hardened.memory.pb.gz"))


def test_without_bpf_a_whole_host_is_sampled_once_across_a_change_of_phase(out):
    profile = pprof_file.read(out / "phases.pb.gz")

    # Emulated timers miss ticks when the machine outside is busy.
    assert 0.25 < profile.total("cpu", within="inner") / profile.duration_nanos < 1.05


def test_hidden_kernel_addresses_are_told_of(out):
    assert (out / "btf.log").read_text().count("kptr_restrict") == 1
    assert "kptr_restrict" not in (out / "lockdown.log").read_text()


def test_programs_are_far_below_the_limit_of_the_oldest_verifier(out):
    assert_far_below_the_limit((out / "fdinfo").read_text())
