"""Work that a timer starts gets its true share, though the sampler is a timer too."""
import signal

import pytest

from harness import SECOND, stolen_ns

JOBS = 8


def measure(smolder, spawn, build, cgroups, flags, period_us, work_us, times):
    """For each job, the CPU time in its profiles and the CPU time that it really used."""
    cgroup = cgroups.new(2)
    daemon = smolder.daemon("--interval=10s", "--cgroup", cgroup, *flags)
    jobs = [spawn(*cgroups.command(cgroup, build("timer_job"), period_us, work_us,
                                   nth * period_us // JOBS, times)) for nth in range(JOBS)]
    for job in jobs:
        job.wait(timeout=300)
    profiles = [window.profiles["cpu"] for window in daemon.stop().windows]
    return [(sum(profile.total("cpu", pid=job.pid) for profile in profiles), int(job.stdout))
            for job in jobs]


@pytest.mark.timed
def test_jobs_with_the_samplers_nominal_period(smolder, spawn, build, cgroups):
    figures = measure(smolder, spawn, build, cgroups, ["--frequency=100"], 10_000, 1000, 1000)

    for found, true in figures:
        assert found == pytest.approx(true, rel=0.25), figures


@pytest.mark.long
@pytest.mark.parametrize("unwinder", ["auto", "perf"])
def test_jobs_of_10_ms_once_a_second_at_the_default_rate(smolder, spawn, build, cgroups, unwinder):
    smolder.unwinder = unwinder
    figures = measure(smolder, spawn, build, cgroups, [], 1_000_000, 10_000, 120)

    for found, true in figures:
        assert found == pytest.approx(true, rel=0.25), figures


def test_no_time_is_lost_or_doubled_when_the_clocks_change_phase(smolder, spawn, build, cgroups):
    cgroup, stolen_before = cgroups.new(2), stolen_ns()
    running = smolder.start_capture("--frequency=999", "--duration=1h", "--cgroup", cgroup,
                                    terminal=True).wait_until_recording()
    spawn("sleep", 9).wait()
    spawn(*cgroups.command(cgroup, build("chain"), 2000)).wait()
    running.process.signal(signal.SIGINT)
    total = running.finish().profile.total("cpu", within="outer")

    assert 0.9 * 2 * SECOND < total < 1.1 * 2 * SECOND + stolen_ns() - stolen_before
