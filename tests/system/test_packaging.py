"""The package, the image and the chart. tests/guest runs the first two for real."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import harness
import packaging_files
import pprof_file
from harness import need
from heap_figures import LIBRARY
from packaging_files import CHECKOUT, MANIFEST, by_kind


def run(*argv, **options):
    return subprocess.check_output(list(map(str, argv)), text=True,
                                   env=harness.clean_environment(), **options)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("package")
    run(need("dpkg-deb"), "-x", packaging_files.deb(), root)
    return root


def complete(package, line):
    return run("bash", "-c", """
        . /usr/share/bash-completion/bash_completion; . "$0"
        COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDS=($1)
        [[ $1 == *' ' ]] && COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _smolder smolder; echo "${COMPREPLY[@]}"
    """, package / "usr/share/bash-completion/completions/smolder", line, cwd=package).split()


def test_lintian_finds_nothing():
    report = run(need("lintian"), "--allow-root", "--pedantic", "--fail-on=error,warning,pedantic",
                 packaging_files.deb())

    assert report == ""


@pytest.mark.parametrize("env, maintainer", [
    ({}, "Local build of smolder <no-reply@smolder.invalid>"),
    ({"DEBFULLNAME": "Ops & SRE/EU", "DEBEMAIL": "ops@site.test"}, "Ops & SRE/EU <ops@site.test>"),
])
def test_the_maintainer_is_the_builders_or_no_one(package, tmp_path, env, maintainer):
    root = shutil.copytree(package, tmp_path / "root")
    run("gunzip", *root.glob("usr/share/**/*.gz"))
    subprocess.run([CHECKOUT / "deploy/debian/build", root, "1", tmp_path / "deb"], check=True,
                   env={"PATH": os.environ["PATH"], **env})

    assert run("dpkg-deb", "--field", tmp_path / "deb", "Maintainer").strip() == maintainer


def test_the_man_page_and_the_completion_have_every_flag(package):
    flags = {command: set(re.findall(r"(?m)^  (?:-., |    )(--[a-z-]+)",
                                     run(harness.BINARY, *command.split(), "--help")))
             for command in ("", "report", "diff", "merge")}
    page = run("zcat", package / "usr/share/man/man1/smolder.1.gz").replace("\\-", "-")

    assert len(flags[""]) > 40
    for command, own in flags.items():
        assert set(complete(package, f"smolder {command} --")) == own - {"--version"}
    assert set(re.findall(r"\\fB(?:-., )?(--[a-z-]+)", page)) == (
        set.union(*flags.values()) - {"--help", "--version"})


@pytest.mark.parametrize("line, offers", [
    ("smolder do", ["doctor"]),
    ("smolder --log-format ", ["text", "json"]),
    ("smolder doctor --profile m", ["memory"]),
    ("smolder --state-dir us", ["usr"]),
    ("smolder --frequency ", []),
])
def test_completion_offers_values(package, line, offers):
    assert complete(package, line) == offers


def test_the_commented_settings_show_the_true_defaults(package, tmp_path):
    def in_effect(text):
        (tmp_path / "conf").write_text(text)
        return re.sub(r" +# .*", "", run(harness.BINARY, "check-config", tmp_path / "conf"))
    shipped = (package / "usr/share/smolder/smolder.conf").read_text()
    uncommented, count = re.subn(r"(?m)^#([a-z-]+ = [a-z0-9/])", r"\1", shipped)

    assert count > 15 and in_effect(shipped) == in_effect(uncommented) == in_effect("")


def test_the_image_is_small_loads_both_ways_and_has_its_licences(tmp_path):
    root = tmp_path / "root"
    packaging_files.unpack_image(root)
    for layout in ("oci", "docker"):
        run(need("skopeo"), "--insecure-policy", "copy", "--quiet",
            f"{layout}-archive:{packaging_files.image()}", f"dir:{tmp_path / layout}")

    assert int(run("du", "-sb", root).split()[0]) < 40_000_000
    assert [path.name for path in root.glob("**/*bin/*")] == ["smolder"]
    assert {"libc6", "libcurl4", "libmicrohttpd12", "libbpf1", "ca-certificates"} <= {
        path.parent.name.removesuffix("t64") for path in root.glob("usr/share/doc/*/copyright")}
    assert (root / "etc/ssl/certs/ca-certificates.crt").read_text().count("BEGIN CERT") > 100


def test_the_image_alone_can_profile_and_push(root, spawn, burner, server, tmp_path):
    image = tmp_path / "root"
    packaging_files.unpack_image(image)
    (image / "etc/hosts").write_text("127.0.0.1 server.test\n")
    process = spawn("unshare", "--mount", "sh", "-ec", """
        for dir in proc sys dev; do mount --rbind /$dir "$0/$dir"; done
        exec chroot "$0" /usr/bin/smolder "$@"
    """, image, "--oneshot", "--pid", burner().pid, "--duration=300ms", "-o", "-",
                    f"--url=http://server.test:{server.port}").wait()

    assert process.status == 0, process.stderr
    assert pprof_file.parse(bytes(process.stdout)).total("samples", leaf="inner", within="main")
    assert server.series()


def test_any_user_can_load_a_copy_of_the_heap_library(spawn, tmp_path):
    assert spawn(harness.BINARY, "copy-heap-library", tmp_path, umask=0o077).wait().status == 0
    assert (tmp_path / LIBRARY.name).read_bytes() == LIBRARY.read_bytes()
    assert (tmp_path / LIBRARY.name).stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize("args, status, message", [
    ((), 2, "give one directory"),
    (("missing",), 1, "create its directory"),
])
def test_a_copy_to_nowhere_says_why(spawn, tmp_path, args, status, message):
    process = spawn(harness.BINARY, "copy-heap-library", *args, cwd=tmp_path).wait()

    assert process.status == status and message in process.stderr


def test_the_manifest_asks_for_little_and_is_of_this_version():
    objects = by_kind(MANIFEST.read_text())
    (container,) = objects["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    security = (CHECKOUT / "docs/reference/security.md").read_text()

    assert objects["ClusterRole"]["rules"] == [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}]
    assert container["image"] == ":".join(run(harness.BINARY, "--version").split())
    for name in container["securityContext"]["capabilities"]["add"]:
        assert f"| `{name}` |" in security


@pytest.fixture
def helm(monkeypatch):
    path = shutil.which("helm") or next(harness.BINARY.parent.glob("*/bin/helm"), None)
    if not path:
        pytest.skip("needs helm")
    monkeypatch.setenv("PATH", str(Path(path).parent), prepend=os.pathsep)


@pytest.mark.may_skip
def test_the_manifest_is_what_the_chart_gives(helm):
    assert MANIFEST.read_text() == run(CHECKOUT / "deploy/render-manifest"), "run `make manifest`"


@pytest.mark.may_skip
def test_the_charts_settings_reach_the_agent_unchanged(helm, tmp_path):
    (tmp_path / "values").write_text("""
        settings: {store-size: 2000000000, label: ['team=a #1'], state-dir: '/a "b"'}
    """)
    objects = by_kind(run("helm", "template", CHECKOUT / "deploy/helm/smolder", "-f",
                          tmp_path / "values"))
    (tmp_path / "conf").write_text(objects["ConfigMap"]["data"]["smolder.conf"])
    settings = run(harness.BINARY, "check-config", tmp_path / "conf")

    assert '"team=a #1"' in settings and "'/a \"b\"'" in settings
    assert re.search(r"(?m)^store-size = (2GB|2000000000|1953125KiB) ", settings), settings
