"""The manual's links lead somewhere, and the commands in its guides do what the guides say.

Every line of a guide's `sh` blocks must match a row of RUN or of ELSEWHERE. Those of RUN go to a
shell on a miniature host, where a daemon has watched a crash and two versions of a service."""
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

import harness
from harness import need
from otlp_server import OtlpServer
from parca_server import ParcaServer

CHECKOUT = Path(__file__).parents[2]
GUIDES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/guides/*.md"))]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *CHECKOUT.glob("docs/**/*.md")]
FENCED = re.compile(r"^```(.*?)\n(.*?)^```", re.S | re.M)

# A pattern for a command, and one for its output followed by the .html file that it writes.
# The first row that matches a command counts.
RUN = [
    (r"doctor --url", r"ok +server"),
    (r"doctor --pid", r"ok +python"),
    (r"doctor$", r"failures: 0"),
    (r"check-config$", r"profile = cpu, ?offcpu +# /etc"),
    (r"smolder top$", r"parse_order"),
    (r"smolder serve$", r"parse_order"),
    (r"--oneshot .*-o - > cpu", r"parse_order"),
    (r"--oneshot --profile (memory|faults)", r"% +remember_session"),
    (r"--oneshot --profile offcpu", r"lock +write_log"),
    (r"--oneshot", r"% +parse_order"),
    (r"--by service_name$", r"% +shop\n"),
    (r"--lines$", r"shop\.py:\d+ in parse_order: +(for field|total) "),
    (r"--function parse_order$", r"Callers:\n.*\n.*% +handle"),
    (r"--type inuse_space$", r"function\n.*remember_session"),
    (r"--growth", r"call site\n *\+.*> remember_session"),
    (r"--wakers$", r"lock +write_log +rotate_log in shop"),
    (r"--idle$", r"\d +poll +\S"),
    (r"--type offcpu", r"lock +write_log"),
    (r"--timeline", r"#.*< shop is now version 1\.2"),
    (r"smolder (report|diff) .*\.html$", r"(?s)<!DOCTYPE html>.*parse_order"),
    (r"smolder report( --since .*)?$", r"% +parse_order"),
    (r"smolder changes", r"shop: .*\n.*parse_order.*\n +service_version 1\.1 -> 1\.2"),
    (r"smolder diff", r"grew .*parse_order"),
    (r"incidents$", r"1 +cart +SIGSEGV +faults"),
    (r"incidents 1$", r"faults.*\nmain"),
    (r"incidents 1 -o", r"(?s)<!DOCTYPE html>.*SIGSEGV"),
    (r"/metrics", r"smolder_profiles_accepted_total [1-9]"),
    (r"smolder push", r"[1-9]\d* sent, .* 0 failed; .* 0 refused"),
]

# What needs systemd, a cluster or a package manager, and the test that does the like.
ELSEWHERE = [
    (r"scripts/quickstart ", "../.ci/run", "scripts/quickstart"),
    (r"scripts/run-tests ", "../.ci/run", "scripts/run-tests"),
    (r"scripts/install-deps build$", "../scripts/quickstart", "install-deps build"),
    (r"make deb$|apt install \./build/smolder\.deb$", "guest/test_systemd.py", "dpkg -i"),
    (r"systemctl restart smolder$", "guest/test_systemd.py", "systemctl restart smolder"),
    (r"systemd-sysusers$|systemctl enable --now smolder$", "guest/test_systemd.py",
     "test_the_installed_package_starts_by_itself"),
    (r"make install-system$", "../deploy/deploy.mk", "$(MAKE) -s install-system"),
    (r"install .* /etc/credstore/smolder\.bearer-token$", "guest/test_systemd.py",
     "/etc/credstore/smolder.bearer-token"),
    (r"make image$|skopeo copy oci-archive:build/smolder-image\.tar ", "system/test_packaging.py",
     "skopeo"),
    (r"kubectl (create|label) namespace smolder|helm install smolder deploy/helm/smolder ",
     "system/test_real_api_server.py", '"helm", "install", "smolder"'),
]

# The guides' minutes and hours pass in seconds here. The store has 14 s of history at first.
TIMES = {"--duration 10s": "--duration 2s", "--duration 5m": "--duration 2s",
         "seconds=30": "seconds=1", "--since 15m --until 5m": "--since 8s --until 3s",
         "6h..15m 5m..now": "6h..8s 4s..now", "shop.py 50": "shop.py 12"}
WINDOWS_A_VERSION = 7
# Far from a multiple of the shop's 25 orders a second, as half a second is too short for any drift.
FREQUENCY = "frequency = 1015\n"


def blocks(page, language):
    return [text for kind, text in FENCED.findall(page.read_text()) if kind == language]


def commands(page):
    return [line for text in blocks(page, "sh") for line in text.replace("\\\n", "").splitlines()]


def row_for(command, table):
    return next((row for row in table if re.search(row[0], command)), None)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    found = re.findall(r"\]\(([^):#]*)#?([^):]*)\)", FENCED.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def test_every_link_and_anchor_resolves():
    broken = [f"{page.name}: {target.name}#{anchor}"
              for page in PAGES for target, anchor in links(page)
              if not target.exists() or (anchor and anchor not in anchors(target))]

    assert not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES

    assert set(others) - {target for target, _ in links(readme)} == set()


def test_every_command_is_run_here_or_covered_elsewhere():
    every = [command for guide in GUIDES for command in commands(guide)]
    kinds = {kind for guide in GUIDES for kind, _ in FENCED.findall(guide.read_text())}

    assert kinds <= {"sh", "ini", "systemd", "yaml", "text"}, "a block that no test reads"
    assert [command for command in every if not row_for(command, RUN + ELSEWHERE)] == []
    assert set(RUN + ELSEWHERE) - {row_for(command, RUN + ELSEWHERE) for command in every} == set()
    for _, path, text in ELSEWHERE:
        assert text in (CHECKOUT / "tests" / path).read_text()


def test_make_has_the_targets_and_the_chart_has_the_values():
    text = "\n".join(command for guide in GUIDES for command in commands(guide))
    values = yaml.safe_load((CHECKOUT / "deploy/helm/smolder/values.yaml").read_text())
    makefiles = (CHECKOUT / "Makefile").read_text() + (CHECKOUT / "deploy/deploy.mk").read_text()
    version = subprocess.check_output([harness.BINARY, "--version"], text=True).split()[1]

    for target in re.findall(r"\bmake (\S+)", text):
        assert f"\n{target}:" in makefiles
    for section, key in re.findall(r"--set (\w+)\.(\w+)=", text):
        assert key in values[section]
    assert f"REGISTRY/smolder:{version}\n" in text


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Host:
    """A node with the guides' settings in its own /etc, and their daemon and service running."""

    def __init__(self, node, cgroups, servers):
        self._node, self._cgroups, self.directory = node, cgroups, node.smolder.directory
        self._unit = cgroups.new_for_labels("system.slice/shop.service")
        library = harness.BINARY.parent / "libsmolder-heap.so"
        self._words = TIMES | {name: server.url for name, server in servers.items()} | {
            "7070": str(free_port()), "sudo ": "", "kubectl -n smolder exec POD -- ": "",
            "python3": sys.executable, "/usr/lib/smolder/libsmolder-heap.so": str(library)}
        shop = (harness.HERE / "programs/shop.py").read_text()
        branch = self.directory / "checkout/branch"
        branch.mkdir(parents=True)
        (branch.parent / "shop.py").write_text(shop)
        (branch / "shop.py").write_text(shop.replace('RULES", 1', 'RULES", 4'))
        (self.directory / "smolder.conf").write_text(self._from_guides("ini") + FREQUENCY)
        mounts = self._shell("""mkdir /run/etc /run/work
            mount -t overlay none -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/work /etc
            mount -t tmpfs none /var/cache
            install -D smolder.conf /etc/smolder/smolder.conf""").wait()
        assert mounts.status == 0, mounts.stderr

    def _translate(self, text):
        pattern = "|".join(map(re.escape, self._words))
        return re.sub(pattern, lambda found: self._words[found[0]], text)

    def _from_guides(self, language):
        return self._translate("".join(text for page in GUIDES for text in blocks(page, language)))

    def _shell(self, script, **options):
        env = {"PATH": f"{harness.BINARY.parent}:/usr/bin:/bin", "TERM": "xterm"}
        return self._node.spawn("bash", "-eo", "pipefail", "-c", script, env=env, **options)

    def _start_shop(self, variables):
        argv = ["env", *variables.split(), sys.executable, "checkout/shop.py"]
        shop = self._node.spawn(*self._cgroups.command(self._unit, *argv)).expect("\n")
        self._words["1234"] = re.search(r"ready (\d+)", shop.stdout.decode())[1]
        return shop

    def make_history(self, doomed):
        preload = self._from_guides("systemd").removeprefix("Environment=")
        daemon = self._shell("exec smolder --interval 1s")
        daemon.expect("windows, kept in")
        for version, rules in (("1.1", 1), ("1.2", 4)):
            shop = self._start_shop(f"{preload} SHOP_RULES={rules} "
                                    f"OTEL_RESOURCE_ATTRIBUTES=service.version={version}")
            time.sleep(WINDOWS_A_VERSION)
            shop.signal(signal.SIGTERM)
        shutil.copy(doomed, self.directory / "cart")
        self._shell("ulimit -c 0; ./cart </dev/null")
        self._start_shop("")
        daemon.expect("incident 1")

    def follow(self, guide):
        """Runs a guide's commands in order, in a directory of its own. Returns what was wrong."""
        directory = shutil.copytree(self.directory / "checkout", self.directory / guide.stem)
        wrong = []
        for command in commands(guide):
            if row := row_for(command, RUN):
                output = self._run(self._translate(command), directory)
                if not re.search(row[1], output):
                    wrong.append(f"$ {command}\n{output[:2000]}\nlacks {row[1]!r}")
        return wrong

    def _run(self, line, directory):
        if line.endswith("smolder top"):
            return self._run_top(line)
        if line.endswith("smolder serve"):
            return self._run_serve(line)
        done = self._shell(f"cd {directory}; {line}", stdin=subprocess.DEVNULL).wait()
        output = done.stdout.decode() + done.stderr
        assert done.status == ("--fail-above" in line), f"{line}\n{output}"
        if line.endswith(".html"):
            output += (directory / line.split()[-1]).read_text()
        return output

    def _run_top(self, line):
        top = self._shell(f"{need('script')} -qec {shlex.quote(line)} /dev/null")
        top.expect("parse_order").stdin.write(b"q")
        assert top.wait().status == 0
        return top.stdout.decode()

    def _run_serve(self, line):
        port = free_port()
        self._shell(f"{line} --listen {port}").expect(str(port))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/") as reply:
            return reply.read().decode()


@pytest.mark.timed
def test_the_guides_commands_give_their_answers(node, cgroups, cleanup, build, server):
    host = Host(node, cgroups, {"http://pyroscope:4040": server,
                                "http://parca:7070": cleanup.enter_context(ParcaServer()),
                                "http://collector:4318": cleanup.enter_context(OtlpServer())})
    host.make_history(build("doomed"))
    with ThreadPoolExecutor(len(GUIDES)) as pool:
        wrong = [fault for faults in pool.map(host.follow, GUIDES) for fault in faults]

    assert not wrong, "\n\n".join(wrong)
    assert server.series("process_cpu", "shop")
