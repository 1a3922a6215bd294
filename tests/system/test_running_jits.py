"""Java and Node that were running before the agent, as every protocol delivers them."""
import subprocess
from types import SimpleNamespace

from harness import HERE, need
from ladders import JAVA, JAVASCRIPT, index_ahead
from test_protocols import SERVERS, assert_delivered


def test_their_frames_arrive_whole_and_typed(smolder, spawn, cleanup, tmp_path):
    (tmp_path / "Ladder.java").write_text(JAVA.source)
    (tmp_path / "ladder.js").write_text(JAVASCRIPT.source)
    subprocess.run([need("javac"), "-d", tmp_path, tmp_path / "Ladder.java"], check=True)
    index_ahead(smolder, "sh", "-c", f"java -version && {need('node')} -e 0")
    java = spawn("java", "-cp", tmp_path, "com.shop.Ladder", 60, "steady")
    node = spawn("node", HERE / "programs/ladder_runner.js", tmp_path / "ladder.js", 60, "steady")

    for protocol, server in SERVERS.items():
        backend = cleanup.enter_context(server())
        profile = smolder.capture("--frequency=499", "--lines-wait=1ms", "--duration=700ms",
                                  "--pid", java.pid, "--pid", node.pid, "--url", backend.url,
                                  "--protocol", protocol).profile
        assert_delivered(protocol, backend, "cpu", profile)
        if protocol == "otlp":
            types = backend.frame_types

    assert (types["com.shop.Ladder.main"], types["work"], types["JavaMain"]) == (
        "jvm", "v8js", "native")
    for process, ladder, root in (java, JAVA, "Ladder.main"), (node, JAVASCRIPT, "work"):
        own = [each for each in profile.samples if each.labels["pid"] == process.pid]
        counts, wrong = ladder.judge(SimpleNamespace(samples=own), root)

        assert wrong == []
        assert counts["ladder"] > 30 and counts["good"] >= 0.95 * counts["all"]
