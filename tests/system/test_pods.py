"""Labels and selection from the Kubernetes API."""
from contextlib import closing
from pathlib import Path

import pytest

from harness import proc_texts, wait_until
from kube_server import NODE, KubeServer, make_pod
from node import container_id, labels_by_comm, pod_cgroup

FAST = "--frequency=499"


@pytest.fixture
def kube(cleanup, tmp_path):
    return cleanup.enter_context(closing(KubeServer(tmp_path / "credentials")))


def stored_labels(daemon, kind="cpu"):
    return labels_by_comm(*(window.profiles[kind] for window in daemon.stop().windows
                            if kind in window.profiles))


def test_pods_on_every_page_are_labelled_and_chosen(node, kube):
    owner = [{"kind": "ReplicaSet", "name": "cart-5d4f", "controller": True}]
    kube.pods = [make_pod(number, f"idle-{number}") for number in range(10, 14)] + [
        make_pod(1, "cart-5d4f-x", ownerReferences=owner,
                 labels={"pod-template-hash": "5d4f", "team": "pay", "noise": "x"}),
        make_pod(2, "shy", annotations={"smolder/profile": "false"}),
        make_pod(3, "cart-5d4f-x", namespace="staging")]
    for number, name in enumerate(("cart", "shy", "staging"), 1):
        node.run(pod_cgroup(number), name)
    profile = node.smolder.capture(FAST, "--duration=500ms", *kube.flags, "--pod-labels=team",
                                   "--pod=shop/*").profile

    assert labels_by_comm(profile) == {"cart": {
        "service_name": "cart", "service_version": "1.0", "host": NODE, "node": NODE,
        "namespace": "shop", "workload": "cart", "pod": "cart-5d4f-x", "container": "app",
        "container_id": container_id(1), "image": "shop/app:1.0", "team": "pay",
        "runtime": "native"}}


def test_a_pod_that_comes_and_goes_within_a_window_is_labelled(node, kube):
    daemon = node.smolder.daemon(FAST, "--interval=30m", *kube.flags)
    pod = make_pod(1, "brief")
    kube.send("ADDED", pod | {"status": {}})
    node.run(pod_cgroup(1), "brief", args=[100]).wait()
    kube.send("MODIFIED", pod)
    version = kube.send("DELETED", pod)
    kube.end_watch()
    wait_until(lambda: kube.watches()[-1]["resourceVersion"] == version, "the watch to go on")
    labels = stored_labels(daemon)["brief"]

    assert (labels["pod"], labels["container"]) == ("brief", "app")
    assert daemon.stats["pod_lists"] == 1


def test_the_watch_can_only_read_files(node, kube):
    daemon = node.smolder.daemon(*kube.flags)
    wait_until(kube.watches, "the watch to begin")
    pid = int(Path("/proc/{0}/task/{0}/children".format(daemon.process.pid)).read_text())
    (watch,) = [text for text in proc_texts(pid, "task/*/status") if "smolder-pods" in text]

    assert int(watch.split("CapPrm:")[1].split()[0], 16) & ~0b110 == 0


def test_the_watch_survives_an_outage_a_new_token_and_an_expired_version(node, kube, server):
    kube.failure = 503
    node.run(pod_cgroup(1), "early")
    daemon = node.smolder.daemon(FAST, *kube.flags, "--url", server.url)
    server.wait_for(lambda: server.series(service_name="early"))
    assert "profiling goes on" in daemon.process.stderr

    kube.token, kube.failure, kube.pods = "second", None, [make_pod(1, "named")]
    kube.token_file.write_text("second\n")
    server.wait_for(lambda: server.series(service_name="named"))

    kube.pods = [make_pod(1, "named", annotations={"smolder/service-name": "relisted"})]
    before = len(kube.queries)
    kube.send("ERROR", {"code": 410})
    kube.end_watch()
    server.wait_for(lambda: server.series(service_name="relisted"))
    assert "resourceVersion" not in kube.queries[before]
    assert daemon.stop().stats["pod_watch_connected"] == 1


def test_an_annotation_turns_on_heap_profiles_only_where_that_is_allowed(node, kube, server):
    wants = {"smolder/heap": "true"}
    kube.pods = [make_pod(1, "allowed"), make_pod(2, "denied", "bank", annotations=wants),
                 make_pod(3, "plain")]
    for number, name in enumerate(("allowed", "denied", "plain"), 1):
        node.run(pod_cgroup(number), name, "leaky", [300, 1000]).stdin.write(b"\n")
    daemon = node.smolder.daemon(*kube.flags, "--heap-namespaces=shop", "--heap-sample-bytes=16K",
                                 "--url", server.url)
    kube.send("MODIFIED", make_pod(1, "allowed", annotations=wants))
    server.wait_for(lambda: any(push.profile.total("alloc_space", within="churn")
                                for push in server.series("memory", "allowed")))

    assert stored_labels(daemon, "memory").keys() == {"allowed"}


def test_a_node_name_outside_a_cluster_is_refused_with_the_remedy(node):
    process = node.smolder.run("--node-name=x", env={"KUBERNETES_SERVICE_HOST": ""})

    assert process.status == 1 and "--kube-api" in process.stderr
