"""--memory-limit and --cpu-limit: what is given up near them, and what stays true."""
import re
import shutil
import struct
from pathlib import Path

import pytest

import stacks
from harness import (BINARY, FOREVER_MS, HERE, SECOND, check_accounts, period_ns, stolen_ns,
                     wait_until)

MIB = 1 << 20
LEAST = "--memory-limit=64MiB"


def assert_coarsened_truly(stats, profiles):
    samples = [sample for profile in profiles for sample in profile.samples]
    steady = [sample for sample in samples if stacks.user_names(sample)[-1:] == ["steady"]]
    whole = [sample for sample in steady if stacks.from_main(sample) == ["main", "steady"]]
    cut = [sample for sample in samples if sample.names[-1] == stacks.TRUNCATED
           and len({frame.address for frame in sample.frames[:-1]}) <= 1]

    assert stacks.count(cut) >= stats["cpu_samples_truncated_memory_limit"] > 0
    assert any(sample.names == ["wander", stacks.TRUNCATED] for sample in cut)
    assert stacks.count(whole) == pytest.approx(stacks.count(samples) / 2, rel=0.25)
    for sample in samples:
        if "wander" in sample.names and stacks.TRUNCATED not in sample.names:
            assert len(stacks.from_main(sample)) == 403


@pytest.mark.timed
@pytest.mark.parametrize("unwinder", ["auto", "copy"])
def test_light_stacks_lose_their_callers_and_the_hottest_keeps_its_share(smolder, build, unwinder):
    # Slow enough for the agent to keep up, since a backlog of copies takes memory too.
    capture = smolder.capture(LEAST, "--frequency=1999", f"--unwinder={unwinder}", "--",
                              build("scattered"), 3000)

    assert_coarsened_truly(capture.stats, [capture.profile])
    assert "lost their callers to --memory-limit" in capture.stderr
    assert capture.stats["memory_limit_bytes"] == 64 * MIB


def test_the_default_fits_the_cgroup_and_survives_in_it(smolder, spawn, build, cgroups, server):
    target = spawn(build("scattered"), FOREVER_MS, 30000).expect("ready")
    cgroup = cgroups.new_with_memory(80 * MIB)
    smolder.prefix = cgroups.command(cgroup)
    daemon = smolder.daemon("--frequency=4999", "--interval=2s", "--pid", target.pid,
                            "--url", server.url)
    daemon.wait_for_window(2)
    stats = daemon.stop().stats

    assert 68 * MIB < stats["memory_limit_bytes"] <= 70 * MIB
    assert stats["mappings_dropped"] and stats["memory_evictions"]
    check_accounts(stats, [window.profiles["cpu"] for window in daemon.windows])
    assert sum(push.profile.total("samples") for push in server.series()) == stats["cpu_samples"]


def test_maps_shrink_to_fit(smolder):
    capture = smolder.capture(LEAST, "--unwind-table-size=256MiB", "--", "true")

    assert 4 * MIB < capture.stats["kernel_memory_bytes"] <= 11 * MIB
    assert re.search(r"--memory-limit leaves \d+ KiB for --unwind-table-size", capture.stderr)


def test_a_limit_too_low_for_the_cpus_is_refused_with_one_that_works(smolder, build):
    smolder.prefix = [HERE / "../../bench/with-cpus", "128",
                      build("../../../bench/many_cpus", "-shared", "-fPIC")]
    refused = smolder.run("--oneshot", LEAST, "--", "true")
    (needed,) = re.findall(r"raise --memory-limit to (\d+MiB)", refused.stderr)

    assert refused.status != 0
    smolder.capture(f"--memory-limit={needed}", "--", "true")


def with_symbols(program, path, count):
    """A copy whose symbol table repeats its last function, so that it is dear to read."""
    data = bytearray(Path(program).read_bytes())
    first, = struct.unpack_from("<Q", data, 0x28)
    headers = (first + 64 * i for i in range(struct.unpack_from("<H", data, 0x3c)[0]))
    header = next(at for at in headers if struct.unpack_from("<I", data, at + 4)[0] == 2)
    offset, size = struct.unpack_from("<QQ", data, header + 24)
    symbols = [data[at:at + 24] for at in range(offset, offset + size, 24)]
    function = [each for each in symbols if each[4] & 15 == 2 and each[16:] != bytes(8)][-1]
    data += bytes(-len(data) % 8)
    struct.pack_into("<QQ", data, header + 24, len(data), size + 24 * count)
    path.write_bytes(data + b"".join(symbols) + function * count)
    shutil.copymode(program, path)
    return path


def test_a_file_too_large_to_parse_costs_only_its_own_names(smolder, build, tmp_path):
    program = with_symbols(build("chain"), tmp_path / "chain", 1_000_000)
    smolder.forget_indexes()
    limited = smolder.capture(LEAST, f"--debug-dir={tmp_path}", "--", program, 200)

    assert limited.stats["files_unparsed"] == 1
    assert "a higher --memory-limit gives more" in limited.stderr
    assert stacks.running(limited.profile, "[chain]")
    assert stacks.running(smolder.capture("--", program, 200).profile, "inner")


@pytest.mark.timed
def test_the_cpu_limit_lowers_the_rate_and_keeps_the_total(smolder, spawn, build, cgroups):
    cgroup = cgroups.new(2)
    daemon = smolder.daemon("--frequency=9999", "--cpu-limit=0.5%", "--cgroup", cgroup)
    stolen_before = stolen_ns()
    target = spawn(*cgroups.command(cgroup, build("scattered"), FOREVER_MS))
    wait_until(lambda: "to stay within 0.5% of a CPU" in daemon.process.stderr, "a lower rate")
    daemon.wait_for_window(len(daemon.window_paths()) + 2)
    target.signal(9)
    cpu_ns = target.wait().cpu_seconds * SECOND
    profiles = [window.profiles["cpu"] for window in daemon.stop().windows]
    periods = [profile.period for profile in profiles]

    assert periods[0] == period_ns(9999) and max(periods) > 5 * periods[0]
    assert daemon.stats["windows_slowed"] >= 1
    check_accounts(daemon.stats, profiles)
    for profile in profiles:
        assert profile.total("cpu") == profile.total("samples") * profile.period
    # Each of the slow windows can be out by a sample or so, and by more if the CPU is shared.
    doubt = 0.05 * cpu_ns + 5 * sum(period * SECOND for period in periods) ** 0.5
    assert abs(sum(profile.total("cpu") for profile in profiles) - cpu_ns) < (
        doubt + stolen_ns() - stolen_before)


@pytest.mark.parametrize("flag, advice", [
    ("--memory-limit=1MiB", "choose from 64MiB to 1TiB, or auto"),
    ("--memory-limit=plenty", "is not a size"), ("--cpu-limit=0%", "or off")])
def test_a_bad_limit_is_refused(spawn, flag, advice):
    run = spawn(BINARY, "check-config", "--config=", flag).wait()

    assert run.status == 2 and advice in run.stderr
