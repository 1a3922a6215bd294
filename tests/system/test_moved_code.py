"""Code that runs from somewhere other than a plain mapping of its own file."""
import zipfile

import pytest

import stacks
from harness import FOREVER_MS, NOBODY, need

OFTEN = "--frequency=999"


def whole_share(profile, *names):
    return stacks.share(profile, lambda sample: stacks.user_names(sample)[:1] == ["_start"]
                        and tuple(stacks.from_main(sample))[:len(names)] == names)


@pytest.mark.parametrize("flags", [("-pie",), ("-no-pie",), ("-no-pie", "-fuse-ld=lld")],
                         ids=" ".join)
def test_text_that_was_moved_to_huge_pages_before_we_came(smolder, spawn, build, flags):
    target = spawn(build("huge_text", *flags), FOREVER_MS, "same").expect("ready")
    profile = smolder.capture(OFTEN, "--duration=300ms", "--pid", target.pid).profile

    assert whole_share(profile, "main", "outer", "inner") == 1


@pytest.mark.parametrize("unwinder", ["auto", "perf"])
def test_text_that_is_moved_while_we_watch(smolder, build, unwinder):
    smolder.unwinder = unwinder
    profile = smolder.capture(OFTEN, "--", build("huge_text"), 400, "same").profile

    assert whole_share(profile, "main", "outer", "inner") > 0.95


def test_a_copy_that_differs_from_the_file_does_not_get_its_names(smolder, build):
    profile = smolder.capture(OFTEN, "--", build("huge_text"), 400, "changed").profile

    assert profile.total("samples", within="inner") == 0
    assert profile.total("samples", within="[anon]") > 300


def test_node_on_large_pages(smolder):
    script = "for (let i = 0; i < 40000; i++) JSON.parse(JSON.stringify(process.versions))"
    profile = smolder.capture(OFTEN, "--lines-wait=1ms", "--", need("node"), "--use-largepages=on",
                              "-e", script).profile

    assert stacks.share(profile, lambda sample: stacks.user_names(sample)[-1:] == ["[anon]"]) < 0.2


def store_aligned(path, files):
    """Adds them to a zip file, uncompressed and each at the start of a page. Returns where."""
    starts = []
    with zipfile.ZipFile(path, "a") as archive:
        for nth, file in enumerate(files):
            entry = zipfile.ZipInfo(f"lib/{nth}.so")
            header_end = archive.start_dir + 30 + len(entry.filename) + 4
            padding = -header_end % 4096
            entry.extra = b"\x35\xd9" + padding.to_bytes(2, "little") + bytes(padding)
            archive.writestr(entry, file.read_bytes())
            starts.append(header_end + padding)
    return starts


@pytest.mark.parametrize("after_a_program", [False, True], ids=["zip", "self-extracting"])
def test_libraries_that_are_mapped_from_inside_an_archive(smolder, build, tmp_path,
                                                          after_a_program):
    archive = tmp_path / "app.zip"
    archive.write_bytes(build("chain").read_bytes() + bytes(1 << 16) if after_a_program else b"")
    starts = store_aligned(archive, [
        build("archived", "-shared", "-fPIC", "-nostdlib", "-g", "-Wl,-e,run", f"-DNAME={name}")
        for name in ("first", "second")])
    profile = smolder.capture(OFTEN, "--", build("archive_host"), 200, archive, *starts).profile

    for name in ("first", "second"):
        assert whole_share(profile, "main", "run", name) > 0.35
        frame = stacks.user_frames(stacks.running(profile, name)[0])[-1]
        assert frame.mapping.filename == str(archive) and frame.file.endswith("archived.c")


def test_a_program_on_another_users_fuse_mount(smolder, spawn, build, open_dir):
    script = f"""
        "$0" "$1" "$2" {NOBODY} &
        as_owner() {{ setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@"; }}
        until as_owner test -x "$2/app"; do sleep 0.05; done
        cat "$2/app" >/dev/null && exit 1
        as_owner "$2/app" {FOREVER_MS}"""
    target = spawn(need("unshare"), "--mount", "sh", "-c", script, build("../../guest/dying_fs"),
                   build("chain"), open_dir).expect("ready")
    smolder.forget_indexes()
    profile = smolder.capture(OFTEN, "--duration=500ms", "--pid", target.pid).profile

    assert whole_share(profile, "main", "outer", "middle", "inner") > 0.95
    assert {path.stat().st_uid for path in smolder.cache_dir.iterdir()} == {0}
