"""CPU profiles: how much is counted, and what is written with it."""
import time

from harness import SECOND


def test_time_duration_and_period_are_true(smolder, burner):
    target = burner()
    before = time.time_ns()
    profile = smolder.capture("--pid", target.pid, "--duration=700ms").profile
    after = time.time_ns()

    assert before < profile.time_nanos < profile.time_nanos + profile.duration_nanos < after
    assert profile.duration_nanos >= 0.7 * SECOND
    assert profile.sample_types == {"samples": "count", "cpu": "nanoseconds"}
    assert (profile.period_type, profile.period) == (("cpu", "nanoseconds"), SECOND // 99)
    assert profile.total("cpu") == profile.total("samples") * profile.period > 0
    assert profile.total("cpu") <= 1.05 * profile.duration_nanos
