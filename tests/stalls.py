"""Notices when the machine stands still, as a virtual CPU does while its host runs something else.

No workload can make up for that, so a run of a `timed` test during a stall proves nothing, whether
it passes or fails.
"""
import os
import subprocess
import sys
import time

STALL_S = 0.1
# Of the time that has passed, how much the hypervisor may take from one CPU in short bursts.
STOLEN_SHARE = 0.05
NAP_S = 0.02


def stolen_s():
    with open("/proc/stat") as stat:
        return int(stat.readline().split()[8]) / os.sysconf("SC_CLK_TCK")


class Watch:
    """Sleeps on each CPU, in processes of its own, and sees how late it wakes."""

    def __init__(self):
        self._start, self._stolen = time.monotonic(), stolen_s()
        self._sleepers = [subprocess.Popen([sys.executable, "-S", __file__, str(cpu)],
                                           stdout=subprocess.PIPE, text=True)
                          for cpu in sorted(os.sched_getaffinity(0))[:8]]

    def finish(self):
        """What spoiled the run, or None."""
        late = []
        for sleeper in self._sleepers:
            sleeper.kill()
            late += map(float, sleeper.communicate()[0].split())
        stolen, passed = stolen_s() - self._stolen, time.monotonic() - self._start
        if late:
            return f"a CPU stood still for {max(late):.2f} s"
        if stolen > max(STALL_S, STOLEN_SHARE * passed):
            return f"the hypervisor took {stolen:.2f} s in {passed:.1f} s"
        return None


def sleep_on(cpu):
    parent = os.getppid()
    os.sched_setaffinity(0, [cpu])
    try:  # so that the test's own load cannot make us late
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError:
        pass
    while os.getppid() == parent:
        before = time.monotonic()
        time.sleep(NAP_S)
        if (late := time.monotonic() - before - NAP_S) > STALL_S:
            print(late, flush=True)


if __name__ == "__main__":
    sleep_on(int(sys.argv[1]))
