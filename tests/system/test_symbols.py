"""From addresses to names, whatever built the file and whatever happens to it."""
import random
import shutil
import struct
import subprocess

import pytest

import elf_layout
import stacks
from harness import need

CHAIN = ["main", "outer", "middle", "inner"]
# musl-gcc names a loader even for a static program, which then crashes unless bfd linked it.
SHAPES = {"pie": ("-fPIE", "-pie"), "no-pie": ("-fno-PIE", "-no-pie"),
          "static": ("-static", "-Wl,--no-dynamic-linker"),
          "static-pie": ("-fPIE", "-static-pie")}
# musl-gcc has no start-up files for a static PIE.
TOOLCHAINS = [(cc, linker, shape) for cc in ("gcc", "musl-gcc") for linker in ("bfd", "lld", "mold")
              for shape in SHAPES if (cc, shape) != ("musl-gcc", "static-pie")]


def assert_chain_is_named(profile, pid=None):
    own = [sample for sample in profile.samples if pid in (None, sample.labels["pid"])]
    named = [sample for sample in own if stacks.from_main(sample) == CHAIN]
    assert stacks.count(named) >= max(50, 0.8 * stacks.count(own))
    return named


@pytest.mark.parametrize("cc, linker, shape", TOOLCHAINS)
def test_every_toolchain_gives_exact_named_stacks(smolder, build, cc, linker, shape):
    need(f"ld.{linker}")
    program = build("chain", f"-fuse-ld={linker}", *SHAPES[shape], cc=cc)
    profile = smolder.capture("--frequency=999", "--", program, 150).profile

    named = assert_chain_is_named(profile)
    assert {stacks.user_names(sample)[0] for sample in named} == {"_start"}
    main = profile.mappings[0]
    assert (main.filename, main.build_id) == (str(program), elf_layout.build_id(program))


def test_a_stripped_program_shows_its_file_and_addresses_that_resolve_later(smolder, build):
    program, stripped = build("chain", *SHAPES["pie"]), smolder.directory / "bare"
    subprocess.run([need("strip"), "-o", stripped, program], check=True)
    profile = smolder.capture("--frequency=999", "--", stripped, 200).profile

    hottest = max(profile.samples, key=lambda sample: sample.values["samples"])
    frames = stacks.user_frames(hottest)[-4:]
    symbols = subprocess.check_output([need("nm"), program], text=True).splitlines()
    starts = {line.split()[-1]: int(line[:16], 16) for line in symbols if line[0] != " "}
    assert [frame.name for frame in frames] == [f"[bare+{starts[name]:#x}]" for name in CHAIN]
    lines = subprocess.check_output([need("addr2line"), "-f", "-e", program,
                                     *(hex(frame.address) for frame in frames)], text=True)
    assert lines.splitlines()[::2] == CHAIN


def test_a_program_that_was_replaced_on_disk_keeps_its_own_names(smolder, build, burner):
    path = smolder.directory / "service"
    shutil.copy(build("chain"), path)
    target = burner(path)
    path.unlink()
    shutil.copy(build("deep"), path)
    smolder.forget_indexes()

    assert_chain_is_named(
        smolder.capture("--frequency=999", "--duration=700ms", "--pid", target.pid).profile)


def test_two_programs_with_one_build_id_keep_their_own_names(smolder, build):
    programs = [build("chain", "-Wl,--build-id=0x1234567890abcdef", f"-Dinner={name}")
                for name in ("first", "other")]
    profile = smolder.capture("--frequency=999", "--", "sh", "-c", '"$0" 150; "$1" 150',
                              *programs).profile

    assert profile.total("samples", within="first") > 100
    assert profile.total("samples", within="other") > 100


def test_a_library_loaded_where_another_was_never_gets_its_names(smolder, build):
    plugins = [build("plugin", "-shared", "-fPIC", f"-DNAME={name}") for name in ("old", "new")]
    capture = smolder.capture("--frequency=999", "--", build("plugin_host"), 300, *plugins)

    assert len(set(capture.stdout.split())) == 1, "both were at one address"
    found = stacks.tally(capture.profile.samples, lambda sample: tuple(stacks.from_main(sample)))
    old, new = found["main", "run", "old"], found["main", "run", "new"]
    # The two have the same addresses, so one count in the kernel can hold samples of both.
    in_doubt = capture.stats["cpu_samples_truncated_remapped"]
    assert 150 < old < 450 and 150 < new < 450
    assert old + new + in_doubt >= 0.9 * capture.profile.total("samples")


def test_exec_gives_one_pid_two_programs(smolder, build):
    script = 'i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; exec "$0" 200'
    profile = smolder.capture("--frequency=999", "--", "sh", "-c", script, build("chain")).profile

    assert len(stacks.pids(profile)) == 1
    assert profile.total("samples", comm="sh") > 10
    assert profile.total("samples", within="inner", comm="sh") == 0
    assert profile.total("samples", within="inner", comm="chain") > 150


def test_a_second_run_reads_the_cached_indexes_and_survives_their_damage(smolder, build):
    def run():
        assert_chain_is_named(smolder.capture("--frequency=999", "--", build("chain"), 150).profile)
        return {path: path.stat().st_ino for path in smolder.cache_dir.rglob("*") if path.is_file()}

    smolder.forget_indexes()
    first = run()
    assert first and first.items() <= run().items()
    for path in first:
        path.write_bytes(path.read_bytes()[:path.stat().st_size // 2])
    run()


def scramble(name):
    def damage(data):
        where = elf_layout.sections(data)[name]
        data[where] = random.Random(name).randbytes(where.stop - where.start)
    return damage


# None of these stops the kernel from running the file.
DAMAGE = {
    "section table beyond the end": lambda data: struct.pack_into("<Q", data, 40, 1 << 62),
    "too many sections": lambda data: struct.pack_into("<HH", data, 60, 0xfeff, 0xfefe),
    "cut short": lambda data: data.__delitem__(
        slice(elf_layout.sections(data)[".symtab"].start + 100, None)),
    **{name: scramble(name) for name in (".symtab", ".strtab", ".shstrtab", ".eh_frame",
                                         ".eh_frame_hdr", ".note.gnu.build-id")},
}


def test_damaged_files_cost_only_their_own_names(smolder, build, spawn):
    paths = []
    for name, damage in DAMAGE.items():
        data = bytearray(build("chain").read_bytes())
        damage(data)
        paths.append(smolder.directory / name)
        paths[-1].write_bytes(data)
        paths[-1].chmod(0o755)
    script = 'set -e; for damaged; do "$damaged" 60; done; "$0" 150'
    profile = smolder.capture("--frequency=999", "--", "sh", "-c", script, build("chain"),
                              *paths).profile

    for name in DAMAGE:
        assert profile.total("samples", comm=name[:15]) >= 20, name
    (sound,) = {sample.labels["pid"] for sample in profile.samples
                if sample.labels["comm"] == "chain"}
    assert_chain_is_named(profile, sound)


def test_changing_the_protection_of_code_puts_nothing_in_doubt(smolder, build):
    capture = smolder.capture("--frequency=999", "--", build("reprotect"))

    assert capture.stats["cpu_samples_truncated_remapped"] == 0
    assert stacks.count(stacks.running(capture.profile, "work")) > 300
