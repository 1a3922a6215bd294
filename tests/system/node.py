"""A host in miniature: PID and mount namespaces of the test's own, with an empty /run and /var/lib.

    node.run("system.slice/shop.service")
    profile = node.smolder.capture("--duration=1s").profile     # of every process in there
"""
import json
import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import harness
from harness import FOREVER_MS, need


def container_id(number):
    return f"{number:02x}" * 32


def pod_uid(number):
    return f"{number:08x}-2fa1-11d2-883f-b9a761bde3fb"


def pod_cgroup(number):
    """Of pod `number` and its container of the same number, under containerd and systemd."""
    return (f"kubepods.slice/kubepods-pod{pod_uid(number).replace('-', '_')}.slice/"
            f"cri-containerd-{container_id(number)}.scope")


def labels_by_comm(*profiles):
    """Each process's labels, as a server gets them."""
    return {sample.labels["comm"]: {key: value for key, value in sample.labels.items()
                                    if key not in ("pid", "comm", "thread_name")}
            for profile in profiles for sample in profile.samples}


class _Inside(harness.Process):
    """nsenter stays outside, as the parent."""

    def signal(self, number):
        os.kill(int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text()), number)
        if number == signal.SIGCONT:  # it stops when its child does
            os.kill(self.pid, number)


class Node:
    def __init__(self, cleanup, cgroups, build, directory, cache_dir):
        self._cleanup, self._cgroups, self._build = cleanup, cgroups, build
        self._directory = directory
        script = "mount -t tmpfs none /run; mount -t tmpfs none /var/lib; echo ready; exec sleep 1h"
        outside = cleanup.enter_context(closing(harness.Process(
            [need("unshare"), "--pid", "--fork", "--mount-proc", "sh", "-ec", script])))
        outside.expect("ready")
        self._init = int(Path(f"/proc/{outside.pid}/task/{outside.pid}/children").read_text())
        self.smolder = harness.Smolder(self.spawn, directory, cache_dir)
        self.smolder.is_confined = True
        self.own_cgroup_namespace = False

    def spawn(self, *argv, **options):
        unshare = [need("unshare"), "--cgroup"] if self.own_cgroup_namespace else []
        return self._cleanup.enter_context(closing(_Inside(
            [need("nsenter"), "--pid", "--mount", f"--wd={self._directory}", "--target",
             self._init, *unshare, *argv], **options)))

    def run(self, cgroup, name, program="chain", args=(FOREVER_MS,), **options):
        """Starts a copy of `program`, with a build-id and the name `name`, in a new cgroup."""
        build_id = name.encode().hex().ljust(40, "0")
        path = shutil.copy(self._build(program), self._directory / name)
        self._set_build_id(Path(path), build_id)
        place = self._cgroups.new_for_labels(cgroup)
        return self.spawn(*self._cgroups.command(place, path, *args), **options).expect("ready")

    @staticmethod
    def _set_build_id(path, build_id):
        data = path.read_bytes()
        at = data.index(b"\4\0\0\0\x14\0\0\0\3\0\0\0GNU\0") + 16
        path.write_bytes(data[:at] + bytes.fromhex(build_id) + data[at + 20:])

    def is_indexed(self, name):
        marks = name.encode().ljust(20, b"\0"), name.encode().hex().ljust(40, "0").encode()
        return any(mark in path.read_bytes() for mark in marks
                   for path in self.smolder.cache_dir.rglob("*") if path.is_file())

    def write_json(self, path, value):
        path = Path(f"/proc/{self._init}/root{path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(value))
