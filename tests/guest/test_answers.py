"""Wakers and incidents, which read more of the kernel than sampling does, on older kernels."""
import pytest

import guest
from offline import answer

SCRIPT = """
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir /sys/fs/cgroup/small
    echo 16M >/sys/fs/cgroup/small/memory.max
    count() { ls state/windows | grep -c window; }
    await() { until [ "$(count)" -ge $1 ]; do kill -0 $agent; sleep 0.2; done; }

    smolder --profile cpu,offcpu --interval 1s --state-dir state --stats stats.json &
    agent=$!
    await 1
    work crash || true
    sh -c 'echo $$ >/sys/fs/cgroup/small/cgroup.procs; exec work leak' || true
    for i in 1 2 3 4 5; do sleep 0.1; echo; done | cat >/dev/null
    await $(($(count) + 2))
    kill $agent
    wait $agent
"""


@pytest.fixture(scope="module", params=["6.1", *(
    pytest.param(series, marks=pytest.mark.all_guests)
    for series in ("6.12", *guest.ARM64_SERIES))])
def state_dir(request, tmp_path_factory):
    kernel = guest.Kernel(request.param)
    work = guest.compile_program("work", tmp_path_factory.mktemp("programs"), kernel.machine)
    return guest.run(kernel, SCRIPT, tmp_path_factory.mktemp("guest"), [work]) / "state"


def test_a_crash_and_an_oom_kill_are_kept(state_dir):
    killed, crashed = answer("incidents", "--state-dir", state_dir)["incidents"]

    assert (crashed["cause"], crashed["function"]) == ("SIGSEGV", "crash")
    assert (killed["cause"], killed["function"]) == ("oom", "leak")
    assert killed["resident_bytes"] == pytest.approx(16 << 20, rel=0.2)


def test_wakers_are_named(state_dir):
    rows = answer("report", "--wakers", "--idle", "--state-dir", state_dir)["wakers"]
    found = {(row["wait_on"], row.get("waker_comm") or row.get("waker")) for row in rows}

    assert {("pipe", "sh"), ("timer", "[timer]"), ("child", "sleep")} <= found
    assert not any(row["wait_on"] == "timer" and row.get("waker_comm") == "work" for row in rows)
