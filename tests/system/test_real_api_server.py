"""The manifest, the chart and the agent against a real kube-apiserver, on loopback."""
import json
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from harness import need, wait_until
from kube_server import NODE, make_pod
from node import container_id, labels_by_comm

pytestmark = pytest.mark.real_api_server
DEPLOY = Path(__file__).resolve().parents[2] / "deploy"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, spawn, directory):
        self._spawn, self.directory = spawn, directory
        self._etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._port = free_port()
        self.url = f"https://127.0.0.1:{self._port}"
        subprocess.run([need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
                        "/CN=api", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key",
                        "-out", "ca.crt"], cwd=directory, check=True, capture_output=True)
        (directory / "users").write_text("admin-token,admin,1,system:masters\n")
        (directory / "kubeconfig").write_text(json.dumps({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": self.url,
                                                    "certificate-authority": "ca.crt"}}],
            "users": [{"name": "it", "user": {"token": "admin-token"}}]}))
        spawn(need("etcd"), "--data-dir=etcd", "--unsafe-no-fsync", "--listen-peer-urls", peer,
              "--listen-client-urls", self._etcd, "--advertise-client-urls", self._etcd,
              cwd=directory)
        self.start_api_server()

    def start_api_server(self):
        self.api_server = self._spawn(
            need("kube-apiserver"), "--etcd-servers", self._etcd, "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}", "--tls-cert-file=ca.crt", "--tls-private-key-file=key",
            "--token-auth-file=users", "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.96.0.0/24", "--service-account-key-file=key",
            "--service-account-signing-key-file=key", "--service-account-issuer", self.url,
            cwd=self.directory)
        wait_until(lambda: self.run("kubectl", "get", "--raw=/readyz", check=False) == "ok",
                   "the API server")

    def run(self, tool, *args, check=True, input=None):
        done = subprocess.run([need(tool), "--kubeconfig", self.directory / "kubeconfig", *args],
                              input=input, capture_output=True, text=True,
                              env={"HOME": str(self.directory)})
        assert not check or (done.returncode == 0 and "Warning" not in done.stderr), done.stderr
        return done.stdout.strip()

    def start_pod(self, node, number, name, on_node=NODE, **fields):
        """As a kubelet with the cgroupfs driver would."""
        pod = make_pod(number, name, "default", **fields) | {"apiVersion": "v1", "kind": "Pod"}
        pod["spec"]["nodeName"] = on_node
        uid = self.run("kubectl", "create", "-f-", "-ojsonpath={.metadata.uid}",
                       input=json.dumps(pod))
        process = node.run(f"kubepods/besteffort/pod{uid}/{container_id(number)}", name)
        self.run("kubectl", "patch", "pod", name, "--subresource=status", "-p",
                 json.dumps({"status": pod["status"]}))
        return process


@pytest.fixture
def cluster(spawn, tmp_path):
    (tmp_path / "cluster").mkdir()
    return Cluster(spawn, tmp_path / "cluster")


@pytest.mark.parametrize("way", ["manifest", "chart"])
def test_the_shipped_account_is_enough_to_label_this_nodes_pods(cluster, node, server, way):
    if way == "manifest":
        cluster.run("kubectl", "apply", "--validate=strict", "-f",
                    DEPLOY / "kubernetes/smolder.yaml")
    else:
        cluster.run("helm", "install", "smolder", DEPLOY / "helm/smolder", "-n", "smolder",
                    "--create-namespace", "--set", f"settings.url={server.url}")
    template = json.loads(cluster.run("kubectl", "get", "-n", "smolder", "daemonset/smolder",
                                      "-ojsonpath={.spec.template}"))
    cluster.run("kubectl", "create", "-n", "smolder", "--dry-run=server", "-f-", input=json.dumps(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, "spec": template["spec"]}))
    account = template["spec"]["serviceAccountName"]
    for refused in ("get pods", "list secrets", "list nodes", "delete pods"):
        assert cluster.run("kubectl", "auth", "can-i", "-A", *refused.split(), check=False,
                           *[f"--as=system:serviceaccount:smolder:{account}"]) == "no"
    credentials = node.smolder.directory / "credentials"
    credentials.mkdir()
    shutil.copy(cluster.directory / "ca.crt", credentials)
    (credentials / "token").write_text(cluster.run("kubectl", "create", "token", "-n", "smolder",
                                                   account))
    cluster.run("kubectl", "create", "serviceaccount", "default")

    cluster.start_pod(node, 1, "listed", labels={"team": "pay"})
    host, port = cluster.url.removeprefix("https://").split(":")
    daemon = node.smolder.daemon(
        "--kube-credentials", credentials, "--pod-labels=team", "--frequency=99", "--url",
        server.url, env={"SMOLDER_NODE_NAME": NODE, "KUBERNETES_SERVICE_HOST": host,
                         "KUBERNETES_SERVICE_PORT": port})
    cluster.start_pod(node, 2, "watched", image="shop/app:2.0")
    cluster.start_pod(node, 3, "elsewhere", on_node="node-2")
    server.wait_for(lambda: any(push.labels.get("service_version") == "2.0"
                                for push in server.accepted))
    cluster.api_server.signal(9)
    daemon.process.expect("profiling goes on")
    cluster.start_api_server()
    cluster.start_pod(node, 4, "afterwards")
    server.wait_for(lambda: any(push.labels.get("pod") == "afterwards"
                                for push in server.accepted), timeout=90)
    found = labels_by_comm(*(window.profiles["cpu"] for window in daemon.stop().windows))

    assert found["listed"] == {
        "runtime": "native",
        "service_name": "listed", "service_version": "1.0", "host": NODE, "node": NODE,
        "namespace": "default", "workload": "listed", "pod": "listed", "container": "app",
        "container_id": container_id(1), "image": "shop/app:1.0", "team": "pay"}
    assert found["watched"]["container"] == "app"
    assert "pod" not in found["elsewhere"]
