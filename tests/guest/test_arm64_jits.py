"""Java's and JavaScript's frames on arm64, from Debian's runtimes."""
import subprocess

import pytest

import guest
import pprof_file
from harness import BINARY, HERE, need
from ladders import JAVA, JAVASCRIPT

pytestmark = pytest.mark.all_guests

ROOT = BINARY.parent / "guest/jits/sysroot-arm64"
JVM = "usr/lib/jvm/java-17-openjdk-arm64"
LADDER = "-Xshare:off -cp /ladder com.shop.Ladder"
RUNNER = "/ladder/ladder_runner.js /ladder/ladder.js"
COMMANDS = {
    "java-steady": f"/{JVM}/bin/java {LADDER} 10 steady",
    "java-interpreted": f"/{JVM}/bin/java -Xint {LADDER} 5 steady",
    "java-churn": f"/{JVM}/bin/java {LADDER} 30 churn",
    "node-steady": f"/usr/bin/node {RUNNER} 10 steady",
    "node-interpreted": f"/usr/bin/node --jitless {RUNNER} 10 steady",
    "node-churn": f"/usr/bin/node --expose-gc {RUNNER} 10 churn",
}


def files_under(root, *directories):
    return {f"/{path.relative_to(root)}": path for directory in directories
            for path in (root / directory).rglob("*") if path.is_file()}


def ladder_files(directory):
    ladder = directory / "ladder"
    ladder.mkdir()
    (ladder / "Ladder.java").write_text(JAVA.source)
    (ladder / "ladder.js").write_text(JAVASCRIPT.source)
    subprocess.run([need("javac"), "--release", "8", "-nowarn", "-d", ladder,
                    ladder / "Ladder.java"], check=True)
    return files_under(directory, "ladder") | {
        "/ladder/ladder_runner.js": HERE / "programs/ladder_runner.js"}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    directory, machine = tmp_path_factory.mktemp("guest"), guest.Arm64()
    machine.root = ROOT
    files = files_under(ROOT, JVM, "usr/share/nodejs") | ladder_files(directory)
    files["/usr/bin/node"] = ROOT / "usr/bin/node"
    for program in files["/usr/bin/node"], files[f"/{JVM}/lib/server/libjvm.so"]:
        files |= machine.libraries(program)
    # The first two fill the index cache, which is slow under emulation.
    commands = {"java": f"/{JVM}/bin/java {LADDER} 3 steady",
                "node": f"/usr/bin/node {RUNNER} 3 steady"} | COMMANDS
    script = "".join(f"smolder --oneshot --lines-wait 1ms -o {name}.pb.gz -- {command}\n"
                     for name, command in commands.items())
    return guest.run(guest.Kernel("6.1-arm64"), script, directory, files=files, timeout_s=900)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_frame_is_wrong_or_skipped(out, name):
    ladder, root = (JAVA, "Ladder.main") if name.startswith("java") else (JAVASCRIPT, "work")
    counts, wrong = ladder.judge(pprof_file.read(out / f"{name}.pb.gz"), root)
    print(counts)

    assert wrong == []
    assert counts["ladder"] > 200 and counts["good"] >= 0.9 * counts["all"]
