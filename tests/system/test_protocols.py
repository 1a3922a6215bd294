"""What each protocol delivers is what the same run wrote to its files."""
import os
import shutil
import subprocess
from collections import Counter

import pytest

from ingest_server import IngestServer
from otlp_server import OtlpServer
from parca_server import ParcaServer
from pyroscope_server import PyroscopeServer

SERVERS = {"pyroscope": PyroscopeServer, "ingest": IngestServer, "otlp": OtlpServer,
           "parca": ParcaServer}
NAMES = {"cpu": "process_cpu", "memory": "memory", "faults": "faults"}


@pytest.fixture(params=SERVERS)
def protocol(request):
    return request.param


@pytest.fixture
def backend(protocol, cleanup):
    return cleanup.enter_context(SERVERS[protocol]())


def by_stack(profiles, sample_type):
    totals = Counter()
    for profile in profiles:
        for sample in profile.samples:
            stack = tuple((frame.name, frame.file, frame.line, frame.address,
                           frame.mapping and (frame.mapping.filename, frame.mapping.build_id))
                          for frame in sample.frames)
            totals[stack] += sample.values.get(sample_type, 0)
    return +totals


def assert_delivered(protocol, backend, kind, written):
    pushed = [push.profile for push in backend.series(NAMES[kind])]
    assert {profile.period for profile in pushed} == {written.period}
    for sample_type in written.sample_types:
        assert written.total(sample_type) > 0
        if (protocol, sample_type) == ("otlp", "cpu"):
            assert sum(each.total("samples") * each.period for each in pushed) == written.total()
        else:
            assert by_stack(pushed, sample_type) == by_stack([written], sample_type)


def test_every_kind_arrives_whole_under_a_clean_name(smolder, build, protocol, backend, tmp_path):
    program = shutil.copy(build("heap_threads"), tmp_path / 'a b,"c"}\\é&\t')
    capture = smolder.capture(
        "--frequency=4999", "--fault-period=1", "--heap-mode=preload", "--heap-sample-bytes=1",
        "--url", backend.url, "--protocol", protocol, "--label=env=50% & =+", "--", program, 200,
        kinds=list(NAMES), stdin=subprocess.DEVNULL)

    assert not backend.refused
    for kind, written in capture.profiles.items():
        assert_delivered(protocol, backend, kind, written)
    name = 'a b_"c"_\\é&_' if protocol == "ingest" else 'a b,"c"}\\é&_'
    assert name in {push.labels["service_name"] for push in backend.accepted}
    assert {push.labels["env"] for push in backend.accepted} == {"50% & =+"}


def test_waits_arrive_under_the_servers_own_type(smolder, build, protocol, backend):
    name, sample_type = {"pyroscope": ("offcpu", "offcpu"), "ingest": ("waiting", "waiting"),
                         "otlp": ("off_cpu", "off_cpu"),
                         "parca": ("parca_agent", "wallclock")}[protocol]
    capture = smolder.capture("--url", backend.url, "--protocol", protocol, "--",
                              build("waiter"), "sleep", 30, kinds=["offcpu"])

    assert not backend.refused
    pushes = backend.series(name)
    assert by_stack([push.profile for push in pushes], sample_type) == by_stack(
        [capture.profile], "offcpu")
    assert "sleep" in {push.labels["wait_reason"] for push in pushes}


def test_a_profile_refused_for_its_size_arrives_in_pieces(smolder, build, protocol, backend):
    backend.max_samples = 5
    capture = smolder.capture("--heap-mode=preload", "--heap-sample-bytes=1", "--url", backend.url,
                              "--protocol", protocol, "--", build("heap_threads"), 200,
                              kinds=["memory"], stdin=subprocess.DEVNULL)

    assert backend.refused
    assert_delivered(protocol, backend, "memory", capture.profile)


def test_an_upload_that_parca_gave_up_reading_is_sent_again(smolder, burner, cleanup):
    parca = cleanup.enter_context(ParcaServer())
    parca.late_bodies = 1
    daemon = smolder.daemon("--url", parca.url, "--protocol=parca", "--frequency=499",
                            "--pid", burner().pid)
    parca.wait_for(lambda: parca.accepted)
    stored = [window.profiles["cpu"] for window in daemon.stop().windows]

    assert ({push.profile.time_nanos for push in parca.accepted}
            == {each.time_nanos for each in stored if each.samples})


def test_otlp_follows_the_conventions_and_caps_the_attributes(smolder, build, cleanup):
    server = cleanup.enter_context(OtlpServer())
    rules = ["add pod=cart-1", "add namespace=shop", "add container=app", "add container_id=f00",
             "add service_version=1.2", "add cloud.region=north",
             *(f"add z{n:02}=v" for n in range(20))]
    smolder.capture("--frequency=999", "--url", server.url, "--protocol=otlp",
                    "--label=deployment.environment.name=test", "--label=service.name=cart",
                    *(f"--relabel={rule}" for rule in rules), "--", build("chain"), 100)

    (push,) = server.accepted
    assert push.labels.items() >= {
        "service_name": "cart", "service.version": "1.2", "host.name": os.uname().nodename,
        "k8s.pod.name": "cart-1", "k8s.namespace.name": "shop", "k8s.container.name": "app",
        "container.id": "f00", "cloud.region": "north", "deployment.environment.name": "test",
        "z00": "v"}.items()
    assert not {"pod", "host", "z19"} & push.labels.keys()
    assert server.frame_types["inner"] == "native"
