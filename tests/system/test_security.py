"""What docs/reference/security.md promises."""
import gzip
import os
import re
import shutil
import signal
import stat
import subprocess
import zlib
from pathlib import Path

import pytest

import harness
from harness import FOREVER_MS, NOBODY, need, proc_texts
from heap_figures import LIBRARY

SECRET = "Zq7hunter2Xv9Kp4TopSecretW3mB8rT"
CAPABILITIES = {"DAC_OVERRIDE": 1, "DAC_READ_SEARCH": 2, "FOWNER": 3, "KILL": 5, "SETGID": 6,
                "SETUID": 7, "IPC_LOCK": 14, "SYS_PTRACE": 19, "SYS_ADMIN": 21, "PERFMON": 38,
                "CHECKPOINT_RESTORE": 40}


def statuses(pid, pattern):
    return [dict(re.findall(r"(?m)^(\w+):\t(.*)", text)) for text in proc_texts(pid, pattern)]


def permitted(status):
    mask, names = int(status["CapPrm"], 16), {bit: name for name, bit in CAPABILITIES.items()}
    return {names.get(bit, bit) for bit in range(64) if mask >> bit & 1}


def with_gzip_undone(data):
    for match in re.finditer(b"\x1f\x8b\x08", data):
        try:
            data += zlib.decompressobj(31).decompress(data[match.start():])
        except zlib.error:
            pass
    return data


def traces_of_secret(data):
    """A word of it that was taken for an address would be a varint, or hex."""
    words = [SECRET.encode()[at:at + 6] for at in range(len(SECRET) - 5)]
    numbers = [int.from_bytes(word, "little") for word in words]
    varints = [bytes(number >> shift & 0x7f | 0x80 for shift in range(7, 42, 7))
               for number in numbers]
    forms = words + varints + [b"%x" % (number >> 8) for number in numbers]
    data = with_gzip_undone(data)
    return [form for form in forms if form in data]


def test_the_search_would_find_a_secret():
    assert traces_of_secret(b"head" + gzip.compress(SECRET.encode() * 9))
    assert traces_of_secret(hex(int.from_bytes(SECRET.encode()[8:16], "little") - 1).encode())


@pytest.mark.parametrize("unwinder", ["auto", "copy", "perf"])
def test_a_secret_reaches_neither_disk_nor_network(smolder, spawn, build, server, unwinder):
    sent, handle = [], server.handle
    server.handle = lambda *request: sent.append(request) or handle(*request)
    target = spawn(build("secretive"), FOREVER_MS, f"--password={SECRET}",
                   env={"SECRET": SECRET, "LD_PRELOAD": str(LIBRARY),
                        "OTEL_EXPORTER_OTLP_HEADERS": f"key={SECRET}"}).expect("ready")
    smolder.forget_indexes()
    daemon = smolder.daemon("--pid", target.pid, "--frequency=499", "--unwinder", unwinder,
                            "--url", server.url, "--log-level=debug")
    server.wait_for(lambda: (unwinder == "perf" or server.series("memory")) and any(
        push.profile.total("samples", leaf="guard", within="main") for push in server.series()))
    daemon.stop()
    files = [path for path in smolder.directory.rglob("*") if path.is_file()]

    assert {smolder.cache_dir, smolder.state_dir} <= {up for path in files for up in path.parents}
    for path in files:
        assert not traces_of_secret(path.read_bytes()), path
    for path, headers, body in sent:
        assert not traces_of_secret(f"{path} {headers}".encode() + body)
    assert not traces_of_secret(daemon.process.stderr.encode() + daemon.process.stdout)


def test_every_thread_and_helper_drops_what_it_does_not_need(smolder, burner, build):
    target = burner(build("chain", "-Dinner=_Z5innerv"))  # a name for the demangler
    daemon = smolder.daemon("--pid", target.pid, "--listen=0")
    process = Path(f"/proc/{daemon.process.pid}")
    daemon.process.signal(signal.SIGHUP)
    daemon.process.expect("reloaded")
    daemon.wait_for_window(2)
    harness.wait_until(lambda: len(list(process.glob("task/*"))) <= 4, "all workers but one to end")
    children = (process / f"task/{process.name}/children").read_text().split()
    helpers = {status["Name"]: status for pid in children for status in statuses(pid, "status")}
    threads = statuses(process.name, "task/*/status")
    for_files = {"DAC_READ_SEARCH", "SYS_PTRACE", "CHECKPOINT_RESTORE", "SETUID", "SETGID", "KILL"}

    assert len(threads) > 1
    for thread in threads:
        # The last two depend on the kernel and on our own limits.
        assert permitted(thread) <= for_files | {"PERFMON", "SYS_ADMIN", "IPC_LOCK"}
        assert thread["NoNewPrivs"] == "1"
    assert permitted(helpers.pop("smolder-index")) <= for_files
    (demangler,) = helpers.values()
    assert not permitted(demangler) and demangler["Seccomp"] == "2"


def test_a_crash_dumps_no_core(smolder, burner):
    process = smolder.daemon("--pid", burner().pid).process

    assert re.search(r"core file size +0 +0 ", Path(f"/proc/{process.pid}/limits").read_text())
    process.signal(signal.SIGABRT)
    process.wait()
    assert os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED


def test_a_store_that_was_left_open_is_closed(smolder, burner):
    windows = smolder.state_dir / "windows"
    windows.mkdir(parents=True)
    shutil.chown(windows, group=NOBODY)
    windows.chmod(0o2777)
    smolder.daemon("--pid", burner().pid, umask=0).stop()

    for path in (windows, *windows.iterdir()):
        assert path.group() in ("root", "smolder")
        assert stat.S_IMODE(path.stat().st_mode) == (0o750 if path.is_dir() else 0o640)


def test_root_can_still_keep_its_state_in_a_users_directory(smolder, burner):
    smolder.state_dir.mkdir(mode=0o700)
    shutil.chown(smolder.state_dir, NOBODY)

    assert smolder.daemon("--pid", burner().pid).stop().windows


def test_under_sudo_the_daemons_stats_still_belong_to_the_user(smolder, burner):
    smolder.daemon("--pid", burner().pid,
                   env={"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}).stop()

    assert [path.stat().st_uid for path in smolder.directory.glob("*.json")] == [NOBODY]


def test_the_binary_is_hardened():
    def show(tool, *flags):
        return subprocess.check_output([need(tool), *flags, harness.BINARY], text=True)
    elf = show("readelf", "-Wld", "--dyn-syms")
    # Its buffer of PATH_MAX bytes makes its frame larger than a page.
    code = show("objdump", "--disassemble=library_find")

    assert re.search(r"FLAGS_1.* NOW PIE", elf) and "GNU_RELRO" in elf and "TEXTREL" not in elf
    assert re.search(r"GNU_STACK.* RW ", elf) and " RWE " not in elf
    assert "__stack_chk_fail" in elf and "__snprintf_chk" in elf
    assert re.search(r"\b(endbr64|paciasp)\b", code)
    assert "aarch64" in code or re.search(r"sub +\$0x1000,%rsp\n.*orq +\$0x0,\(%rsp\)", code)
