"""Labels that programs give their own threads. TEST_GO names a toolchain, as in test_go.py."""
import os
import subprocess

import pytest

import stacks
from harness import HERE
from test_go import go
from test_protocols import SERVERS

MAX_VALUES_OF_A_KEY = 20


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    path = tmp_path_factory.mktemp("go") / "labelled"
    subprocess.run([go(), "build", "-o", path, "-ldflags=-s -w"], cwd=HERE / "programs/go_labels",
                   check=True, env=os.environ | {"CGO_ENABLED": "0", "GOFLAGS": "-buildvcs=false"})
    return path


def capture_go(smolder, labelled, mode, ms, *options):
    """Labels start once a program's index is there, so a brief run makes that first."""
    smolder.capture("--frequency=4999", "--", labelled, mode, 20)
    return smolder.capture("--frequency=1999", *options, "--", labelled, mode, ms)


def test_goroutines_get_their_true_shares(smolder, labelled):
    profile = capture_go(smolder, labelled, "shares", 1400).profile
    big, small = profile.total(tenant="big"), profile.total(tenant="small")

    assert big / (big + small) == pytest.approx(0.75, abs=0.05)
    assert big + small > 0.8 * profile.total(within="runtime/pprof.Do")
    assert profile.total(within="main.unlabelled") > 0
    assert not any("tenant" in sample.labels for sample in profile.samples
                   if "main.unlabelled" in sample.names)


def test_reading_them_can_be_turned_off(smolder, labelled):
    profile = capture_go(smolder, labelled, "shares", 200, "--program-labels=off").profile

    assert profile.total(within="runtime/pprof.Do") > 0
    assert {key for sample in profile.samples for key in sample.labels} == {
        "pid", "comm", "thread_name"}


@pytest.mark.parametrize("protocol", ["pyroscope", "ingest", "otlp"])
def test_spans_stay_on_their_samples(smolder, labelled, cleanup, protocol):
    backend = cleanup.enter_context(SERVERS[protocol]())
    capture_go(smolder, labelled, "shares", 300, "--url", backend.url, "--protocol", protocol)
    trace = [("trace_id", "b" * 32)] if protocol == "otlp" else []

    assert not backend.refused
    assert {(push.labels.get("tenant"), *sorted(sample.labels.items()))
            for push in backend.accepted for sample in push.profile.samples} == {
        (None,), ("big", ("span_id", "00000000000000aa"), *trace),
        ("small", ("span_id", "00000000000000cc"))}


def test_a_program_cannot_take_our_labels_or_flood_the_server(smolder, labelled, server):
    capture = capture_go(smolder, labelled, "unruly", 500, "--url", server.url)
    samples = [sample for sample in capture.profile.samples if "request" in sample.labels]

    assert len({sample.labels["request"] for sample in samples}) > 2 * MAX_VALUES_OF_A_KEY
    assert samples[0].labels.items() >= {
        "service_name": "labelled", "label_service_name": "other", "label_pid": "1",
        "label___name__": "x", "label_span_id": "no", "long": "v" * 79,
        "http_route": "/a\ufffd\n"}.items()
    assert capture.stats["labels_lost"] and capture.stats["labels_kept_local"]
    assert not server.refused
    assert len({push.labels.get("request") for push in server.accepted}) == MAX_VALUES_OF_A_KEY + 1
    assert {push.labels.get("zone") for push in server.accepted if "long" in push.labels} == {"z"}
    assert sum(push.profile.total() for push in server.accepted) == capture.profile.total()


@pytest.mark.parametrize("flags, env", [
    (None, {}),
    ("-mtls-dialect=gnu2", {}),
    ("-mtls-dialect=gnu2", {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=0"}),
    ("-mtls-dialect=gnu", {}),
    ("-ftls-model=initial-exec", {}),
], ids=["program", "descriptor", "dynamic descriptor", "global dynamic", "initial exec"])
def test_opentelemetry_thread_context_is_read(smolder, build, flags, env):
    if flags:
        command = [build("thread_context", "-DHOST"),
                   build("thread_context", "-DLIBRARY", "-shared", "-fPIC", flags)]
    else:
        command = [build("thread_context", "-Wl,--export-dynamic-symbol=otel_thread_ctx_v1")]
    for ms in ("10", "200"):  # the first run has the files indexed
        profile = smolder.capture("--frequency=999", "--", *command,
                                  env=env | {"WORK_MS": ms}).profile

    def ids_in(function):
        return {(sample.labels.get("span_id"), sample.labels.get("trace_id"))
                for sample in stacks.running(profile, function)}
    assert ids_in("in_first") - {(None, None)} == {("10" * 8, "11" * 16)}
    assert ids_in("in_second") - {(None, None)} == {("20" * 8, "21" * 16)}
    assert ids_in("in_invalid") == ids_in("in_none") == {(None, None)}
