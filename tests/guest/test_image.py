"""The image, run by crun as the manifest asks, beside a program in another container."""
import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

import debian
import guest
import harness
import packaging_files
import pprof_file
import stacks

pytestmark = pytest.mark.all_guests

# What a kubelet's runtime gives every container that is not privileged.
RUNTIME_MOUNTS = [
    {"destination": "/proc", "type": "proc", "source": "proc", "options": ["nosuid", "noexec"]},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["nosuid", "mode=755"]},
    {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["nosuid", "ro"]},
    {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup", "options": ["ro"]},
    {"destination": "/etc/hosts", "type": "bind", "source": "/pod/hosts", "options": ["bind"]},
]
MASKED = ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/sys/firmware"]
APP_ID = "a" * 64

SCRIPT = """
    start_sink
    get() { busybox wget -qO- "http://127.0.0.1:$1"; }
    crun run -b /copier copier
    crun run -db /app app
    crun run -db /leaky leaky
    start() {
        crun run -b /agent agent 2>>agent.log &
        agent=$!
        await get @READY@
    }
    start
    get @ALIVE@
    crun exec agent smolder --oneshot --url= --pid "$(pgrep -x work)" --duration 3s -o - >exec.pb.gz
    await has_files 6 '/out/requests/*'
    crun kill agent TERM
    wait $agent
    ls @STATE@/windows >first
    start
    await has_files "$(($(wc -l <first) + 4))" '@STATE@/windows/*.window'
    ls @STATE@/windows >second
    cat agent.log
"""


def default_seccomp(capabilities):
    """CRI-O's and Podman's profile, which comes with skopeo, as they would apply it."""
    profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())

    def applies(rule):
        needs, bars = rule.get("includes", {}), rule.get("excludes", {})
        return ("amd64" in needs.get("arches", ["amd64"])
                and set(needs.get("caps", ())) <= set(capabilities)
                and not set(bars.get("caps", ())) & set(capabilities))

    return {"defaultAction": profile["defaultAction"],
            "defaultErrnoRet": profile["defaultErrnoRet"],
            "syscalls": [{key: rule[key] for key in ("names", "action", "args", "errnoRet")
                          if rule.get(key)} for rule in profile["syscalls"] if applies(rule)]}


def write_bundle(machine, name, args, env=(), uid=0, capabilities=(), host_pid=False, mounts=(),
                 root="/image", memory=-1, no_new_privileges=True):
    """All share the guest's network, where the server is."""
    namespaces = ["mount", "ipc", "uts", "cgroup"] + ([] if host_pid else ["pid"])
    capabilities = [f"CAP_{each}" for each in capabilities]
    machine.write(f"/{name}/config.json", json.dumps({
        "ociVersion": "1.0.2",
        "root": {"path": root, "readonly": True},
        "process": {"args": args, "env": list(env), "cwd": "/", "user": {"uid": uid, "gid": uid},
                    "noNewPrivileges": no_new_privileges,
                    "rlimits": [{"type": "RLIMIT_MEMLOCK", "soft": 65536, "hard": 65536}],
                    "capabilities": dict.fromkeys(("bounding", "effective", "permitted"),
                                                  capabilities)},
        "mounts": RUNTIME_MOUNTS + list(mounts),
        "linux": {"namespaces": [{"type": each} for each in namespaces],
                  "cgroupsPath": f"/docker/{APP_ID if name == 'app' else name}",
                  "resources": {"memory": {"limit": memory},
                                "cpu": {"quota": 30000 if name == "app" else -1}},
                  "seccomp": default_seccomp(capabilities),
                  "maskedPaths": MASKED, "readonlyPaths": ["/proc/sys"]},
    }))


def bind(machine, source, destination, read_only):
    machine.path(source).mkdir(exist_ok=True)
    return {"destination": destination, "type": "bind", "source": source,
            "options": ["bind", "ro" if read_only else "rw"]}


def write_agent(machine, image):
    """Returns the script's blanks."""
    objects = packaging_files.by_kind(packaging_files.MANIFEST.read_text())
    pod = objects["DaemonSet"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    context = container["securityContext"]
    sources = {volume["name"]: volume["hostPath"]["path"] if "hostPath" in volume else "/pod/config"
               for volume in pod["volumes"]}
    for name, text in objects["ConfigMap"]["data"].items():
        machine.write(f"/pod/config/{name}",
                      text + "url = http://server.test:4040\ninterval = 2s\n")

    assert not context["privileged"] and context["capabilities"]["drop"] == ["ALL"]
    assert context["readOnlyRootFilesystem"]
    assert context["seccompProfile"] == {"type": "RuntimeDefault"}
    # SMOLDER_NODE_NAME is left out, since there is no API server here.
    write_bundle(machine, "agent", image["Entrypoint"] + container["args"], image["Env"],
                 uid=context["runAsUser"], capabilities=context["capabilities"]["add"],
                 host_pid=pod["hostPID"],
                 no_new_privileges=not context.get("allowPrivilegeEscalation", True),
                 memory=int(container["resources"]["limits"]["memory"].removesuffix("Gi")) << 30,
                 mounts=[bind(machine, sources[mount["name"]], mount["mountPath"],
                              mount.get("readOnly")) for mount in container["volumeMounts"]])
    port = container["ports"][0]["containerPort"]
    return {"READY": f"{port}{container['readinessProbe']['httpGet']['path']}",
            "ALIVE": f"{port}{container['livenessProbe']['httpGet']['path']}",
            "STATE": sources["state"]}


def write_workloads(machine, image):
    """The heap library gets to one of them by the manual's own recipe."""
    manual = (packaging_files.CHECKOUT / "docs/guides/install-kubernetes.md").read_text()
    recipe = yaml.safe_load(re.search(r"```yaml\n(spec:.*?)```", manual, re.S)[1])["spec"]
    (copier,), (user,) = recipe["initContainers"], recipe["containers"]
    shutil.copytree(machine.path("/image"), machine.path("/app-image"))
    machine.add(guest.compile_program("work", machine.directory), "/app-image/usr/bin")
    machine.add(harness.Builder(machine.directory)("leaky"), "/app-image/usr/bin")

    def volume(container):
        (mount,) = container["volumeMounts"]
        return [bind(machine, "/pod/empty-dir", mount["mountPath"], mount.get("readOnly"))]

    write_bundle(machine, "copier", image["Entrypoint"] + copier["args"], mounts=volume(copier),
                 uid=copier["securityContext"]["runAsUser"])
    machine.path("/pod/empty-dir").chmod(0o777)
    write_bundle(machine, "app", ["/usr/bin/work", "spin"], uid=1000, root="/app-image")
    write_bundle(machine, "leaky", ["/usr/bin/leaky", "900", "20000"], uid=1000, root="/app-image",
                 env=[f"{each['name']}={each['value']}" for each in user["env"]],
                 mounts=volume(user))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    machine = debian.Machine(tmp_path_factory.mktemp("image"))
    image = packaging_files.unpack_image(machine.root / "image")
    machine.write("/pod/hosts", "127.0.0.1 server.test\n")
    write_workloads(machine, image)
    blanks = write_agent(machine, image)
    return machine.run(guest.Kernel("6.1"),
                       re.sub(r"@([A-Z]+)@", lambda match: blanks[match[1]], SCRIPT))


def assert_whole_and_named(profiles):
    samples = [sample for profile in profiles for sample in profile.samples]

    assert stacks.count(samples) >= 10
    assert {(stacks.user_names(sample)[0], *stacks.from_main(sample)) for sample in samples} == {
        ("_start", "main", "outer", "inner")}


def test_it_delivers_whole_named_stacks_from_another_container(out):
    profiles = [push.profile for push in debian.pushes(out)
                if push.labels.get("container_id") == APP_ID]

    assert_whole_and_named(profiles)


def test_oneshot_works_by_exec_with_no_shell(out):
    assert_whole_and_named([pprof_file.read(out / "exec.pb.gz")])


def test_an_init_container_gives_a_pod_heap_profiles(out):
    assert sum(push.profile.total("alloc_space", leaf="churn") for push in debian.pushes(out)
               if push.labels["__name__"] == "memory")


def test_the_next_pod_has_the_last_ones_windows(out):
    first, second = ({name.split(".")[0] for name in (out / each).read_text().split()}
                     for each in ("first", "second"))

    assert first and first < second
