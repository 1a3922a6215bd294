"""Labels from cgroups, runtimes and the environment, and choosing processes by them."""
import signal
import socket

import pytest

from node import container_id, labels_by_comm, pod_cgroup

BRIEFLY = "--frequency=499", "--duration=700ms"
HOST = {"host": socket.gethostname(), "runtime": "native"}


def test_each_process_gets_the_best_name_from_within_a_cgroup_namespace(node):
    docker, podman, nameless = map(container_id, (1, 2, 3))
    node.write_json(f"/var/lib/docker/containers/{docker}/config.v2.json", {
        "Name": "/site-web-1",
        "Config": {"Image": "nginx:1.27", "Labels": {"com.docker.compose.service": "web"}}})
    node.write_json("/var/lib/containers/storage/overlay-containers/containers.json", [
        {"id": docker}, {"id": podman, "names": ["db"], "metadata": '{"image-name":"pg"}'}])
    node.write_json(f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{container_id(4)}"
                    "/config.json", {"annotations": {
                        "io.kubernetes.cri.container-name": "app",
                        "io.kubernetes.cri.sandbox-namespace": "shop",
                        "io.kubernetes.cri.sandbox-name": "cart-0"}})
    node.run("system.slice/shop.service", "in-unit")
    node.run("system.slice/till.service", "with-otel", env={
        "OTEL_SERVICE_NAME": "checkout", "OTEL_RESOURCE_ATTRIBUTES": "service.version=7"})
    node.run("user.slice/session-12.scope", "in-session")
    node.run(f"docker/{docker}", "in-docker")
    node.run(f"machine.slice/libpod-{podman}.scope/container", "in-podman")
    node.run(f"odd/layout-{nameless}", "in-unknown")
    node.run(pod_cgroup(4), "in-pod")
    node.own_cgroup_namespace = True
    found = labels_by_comm(node.smolder.capture(*BRIEFLY).profile)

    assert {comm: labels for comm, labels in found.items() if comm[:2] in ("in", "wi")} == {
        "in-unit": HOST | {"service_name": "shop", "unit": "shop.service"},
        "with-otel": HOST | {"service_name": "checkout", "unit": "till.service",
                             "service_version": "7"},
        "in-session": HOST | {"service_name": "in-session", "unit": "session.scope"},
        "in-docker": HOST | {"service_name": "web", "workload": "web", "container": "site-web-1",
                             "container_id": docker, "image": "nginx:1.27",
                             "service_version": "1.27"},
        "in-podman": HOST | {"service_name": "db", "container": "db", "container_id": podman,
                             "image": "pg"},
        "in-unknown": HOST | {"service_name": "in-unknown", "container_id": nameless},
        "in-pod": HOST | {"service_name": "app", "container": "app", "namespace": "shop",
                          "pod": "cart-0", "container_id": container_id(4)}}


def test_a_unit_that_is_gone_before_the_agent_looks_is_still_named(node):
    running = node.smolder.start_capture("--frequency=999", terminal=True).wait_until_recording()
    running.process.signal(signal.SIGSTOP)
    node.run("system.slice/brief.service", "brief", args=[30]).wait()
    running.process.signal(signal.SIGCONT)
    running.process.signal(signal.SIGINT)

    assert labels_by_comm(running.finish().profile)["brief"]["unit"] == "brief.service"


def test_a_server_gets_one_series_for_each_set_of_labels_after_the_rules(node, server):
    node.run("system.slice/shop@a.service", "first")
    node.run("system.slice/shop@b.service", "second")
    node.smolder.capture(*BRIEFLY, "--url", server.url, "--unit=shop@*", "--label=host=given",
                         "--relabel=rename unit instance; add team=x-{exe} if comm=nobody",
                         "--relabel=add side={comm} if unit=shop@b")
    common = {"__name__": "process_cpu", "__delta__": "false", "host": "given",
              "service_name": "shop", "runtime": "native"}

    assert not server.refused
    assert sorted((push.labels for push in server.accepted), key=len) == [
        common | {"instance": "shop@a.service"},
        common | {"instance": "shop@b.service", "side": "second"}]


@pytest.mark.parametrize("flag", ["--exclude=unit=vault", "--exclude=exe=secret",
                                  "--include=service_name=shop", "--unit=shop", "--comm=public"])
def test_what_is_not_chosen_is_dropped_in_the_kernel_and_never_indexed(node, flag):
    node.smolder.forget_indexes()
    node.run("system.slice/shop.service", "public")
    node.run("system.slice/vault.service", "secret")
    capture = node.smolder.capture(*BRIEFLY, flag)
    comms = labels_by_comm(capture.profile).keys()

    assert "public" in comms and "secret" not in comms
    assert node.is_indexed("public") and not node.is_indexed("secret")
    assert capture.stats["samples_excluded"] > capture.stats["cpu_samples_excluded_late"]
    assert capture.profile.total("samples", comm="public", within="[truncated]") == 0


def test_a_name_that_matches_nothing_is_pointed_out(node):
    node.run("system.slice/shop.service", "public")

    assert "check the names" in node.smolder.capture(*BRIEFLY, "--unit=shpo").stderr


def test_the_heap_of_a_chosen_container_is_probed_and_no_other(node):
    chosen, other = (node.run(f"docker/{container_id(number)}", name, "leaky", [0.2, 5000])
                     for number, name in ((1, "chosen"), (2, "other")))
    running = node.smolder.start_capture(
        "--container", container_id(1)[:12], "--heap-sample-bytes=1", "--heap-overhead=off",
        kinds=["memory"], terminal=True).wait_until_recording()
    for target in (chosen, other):
        target.stdin.write(b"\n")
        target.expect("done")
    running.process.signal(signal.SIGINT)
    profile = running.finish().profile

    assert labels_by_comm(profile).keys() == {"chosen"}
    assert profile.total("inuse_space", within="leak") == int(chosen.stdout.split()[-1])


def test_a_reload_changes_who_is_excluded(node, server, tmp_path):
    node.run("system.slice/first.service", "first")
    node.run("system.slice/second.service", "second")
    (tmp_path / "settings").write_text("exclude = unit=second\n")
    daemon = node.smolder.daemon("--config=settings", "--frequency=499", "--url", server.url)
    server.wait_for(lambda: server.series(service_name="first"))
    (tmp_path / "settings").write_text("exclude = unit=first\n")
    daemon.process.signal(signal.SIGHUP)
    server.wait_for(lambda: server.series(service_name="second"))
    seen = [labels_by_comm(window.profiles["cpu"]).keys() & {"first", "second"}
            for window in daemon.stop().windows]
    seen = [comms for comms in seen if comms]

    assert (seen[0], seen[-1]) == ({"first"}, {"second"})


def test_tasks_of_swarm_and_ecs_are_named_for_what_they_run(node):
    tasks = {"swarm": ("shop_web.2.u1l0zq8d", {"com.docker.swarm.service.name": "shop_web"}),
             "ecs": ("ecs-cart-7-app-f2a8c1", {"com.amazonaws.ecs.task-definition-family": "cart",
                                               "com.amazonaws.ecs.container-name": "app"})}
    for number, (comm, (name, labels)) in enumerate(tasks.items(), 1):
        node.write_json(f"/var/lib/docker/containers/{container_id(number)}/config.v2.json",
                        {"Name": f"/{name}", "Config": {"Labels": labels}})
        node.run(f"docker/{container_id(number)}", comm)
    found = labels_by_comm(node.smolder.capture(*BRIEFLY).profile)

    assert found["swarm"]["service_name"] == "shop_web"
    assert (found["ecs"]["service_name"], found["ecs"]["container"]) == ("cart", "app")
