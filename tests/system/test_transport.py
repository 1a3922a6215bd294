"""TLS, credentials, headers and proxies."""
import base64
import socket
import ssl
import subprocess

import pytest

from harness import need
from proxy_server import ProxyServer
from pyroscope_server import PyroscopeServer

SECRET = "s3cr3t-of-ours"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """The authority `ca` has signed `server`, for 127.0.0.1, and `client`, but not `stranger`."""
    directory = tmp_path_factory.mktemp("pki")

    def make(name, *more):
        subprocess.run([need("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", f"/CN={name}",
                        "-keyout", f"{name}.key", "-out", f"{name}.pem", *more],
                       cwd=directory, check=True, capture_output=True)
    signed = "-CA", "ca.pem", "-CAkey", "ca.key"
    make("ca")
    make("stranger")
    make("client", *signed)
    make("server", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    return directory


@pytest.fixture
def tls_server(pki, cleanup):
    """Requires a client certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pki / "server.pem", pki / "server.key")
    context.load_verify_locations(pki / "ca.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    return cleanup.enter_context(PyroscopeServer(tls=context))


@pytest.fixture
def push(smolder, build):
    """Profiles a short command and sends that. Returns the process."""
    def run(*args, **options):
        process = smolder.run("--oneshot", "--frequency=999", "--log-level=debug", *args, "--",
                              build("chain"), 50, **options)
        assert SECRET not in process.stderr
        return process
    return run


def tls_flags(pki, ca="ca"):
    return ["--tls-ca-file", pki / f"{ca}.pem", "--tls-cert-file", pki / "client.pem",
            "--tls-key-file", pki / "client.key"]


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def rotate(path, data):
    path.with_suffix(".new").write_bytes(data)
    path.with_suffix(".new").rename(path)


def test_a_server_that_cannot_prove_its_name_gets_nothing(push, pki, tls_server):
    for url, flags in [(tls_server.url, tls_flags(pki)[2:]),
                       (tls_server.url, tls_flags(pki, ca="stranger")),
                       (f"https://localhost:{tls_server.port}", tls_flags(pki))]:
        process = push("--url", url, *flags)
        assert process.status != 0 and "--tls-ca-file" in process.stderr
    assert not tls_server.requests


def test_a_replaced_client_certificate_is_used(smolder, burner, pki, tls_server, tmp_path):
    def both(name):
        return (pki / f"{name}.pem").read_bytes() + (pki / f"{name}.key").read_bytes()
    rotate(tmp_path / "me.pem", both("stranger"))
    daemon = smolder.daemon("--pid", burner().pid, "--url", tls_server.url, "--tls-ca-file",
                            pki / "ca.pem", "--tls-cert-file", tmp_path / "me.pem")
    daemon.process.expect(f"push to {tls_server.url}")
    assert not tls_server.requests
    rotate(tmp_path / "me.pem", both("client"))
    tls_server.wait_for(lambda: tls_server.accepted)


@pytest.mark.parametrize("flags, header", [
    (["--bearer-token-file"], lambda secret: f"Bearer {secret}"),
    (["--basic-user=me", "--basic-password-file"], lambda secret: basic("me", secret)),
], ids=["bearer", "basic"])
def test_a_rotated_secret_is_used_and_never_shown(smolder, burner, server, tmp_path, flags, header):
    path = tmp_path / "secret"
    rotate(path, f"{SECRET}\n".encode())
    server.authorization = header("the new one")
    daemon = smolder.daemon("--pid", burner().pid, "--url", server.url, "--log-level=debug", *flags,
                            path)
    daemon.process.expect("who is " + header("").split()[0] + " ****")
    rotate(path, b"the new one\r\n")
    server.wait_for(lambda: server.accepted)

    stderr = daemon.stop().process.stderr
    assert SECRET not in stderr and header(SECRET).split()[1] not in stderr


def test_credentials_in_the_url_are_sent_and_never_shown(push, server):
    server.authorization = "something else"
    process = push("--url", server.url.replace("//", f"//me:{SECRET}%21@"))
    assert "who is Basic ****" in process.stderr

    server.authorization = basic("me", f"{SECRET}!")
    assert push("--url", server.url.replace("//", f"//me:{SECRET}%21@")).status == 0


def test_a_missing_secret_stops_the_daemon_from_starting(smolder, burner, server):
    process = smolder.run("--pid", burner().pid, "--url", server.url, "--bearer-token-file=absent")
    assert process.status != 0 and "read the token file absent: No such file" in process.stderr


def test_a_redirect_is_not_followed(push, server, cleanup):
    elsewhere = cleanup.enter_context(PyroscopeServer())
    server.fail(307, headers={"Location": elsewhere.url})
    process = push("--url", server.url, f"--header=X-Key: {SECRET}")

    assert process.status != 0 and "redirects are not followed" in process.stderr
    assert server.requests and not elsewhere.connections


def test_the_proxy_and_the_server_each_see_only_their_own_headers(push, pki, tls_server, cleanup):
    proxy = cleanup.enter_context(ProxyServer(tls_server.port))
    process = push("--url", tls_server.url, *tls_flags(pki), "--tenant=shop",
                   f"--header=X-Key: {SECRET}", "--header=X-List: a, b=c",
                   f"--proxy=http://me:pass@{proxy.address}")

    assert process.status == 0, process.stderr
    assert proxy.heads and all(basic("me", "pass") in head and SECRET not in head
                               and "shop" not in head for head in proxy.heads)
    headers = tls_server.accepted[0].headers
    assert headers.items() >= {("x-scope-orgid", "shop"), ("x-key", SECRET), ("x-list", "a, b=c")}
    assert "proxy-authorization" not in headers


def test_proxy_variables_apply_unless_the_host_is_exempt(push, server, cleanup):
    proxy = cleanup.enter_context(ProxyServer(server.port))
    env = {"http_proxy": f"http://{proxy.address}"}
    assert push("--url", server.url, "--no-proxy=example.com,127.0.0.1", env=env).status == 0
    assert push("--url", server.url, env=env | {"no_proxy": "127.0.0.1"}).status == 0
    assert server.accepted and not proxy.heads

    assert "HTTP 405" in push("--url", server.url, env=env).stderr
    assert proxy.heads[0].startswith(f"POST {server.url}/")


def test_a_dead_proxy_is_blamed_and_a_dead_server_is_not_blamed_on_one(smolder, cleanup):
    closed = cleanup.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    address = "127.0.0.1:%d" % closed.getsockname()[1]
    env = {"all_proxy": f"http://me:{SECRET}@{address}"}
    runs = [smolder.start("--oneshot", "--frequency=999", "--url", url, *flags, "--", "sh", "-c",
                          "head -c 20000000 /dev/urandom > /dev/null", env=env)
            for url, *flags in ([f"http://{address}"], [f"https://{address}"],
                                [f"http://{address}", "--no-proxy=127.0.0.1"])]
    *proxied, direct = [run.wait().stderr for run in runs]

    for stderr in proxied:
        assert f"the proxy http://***@{address} failed" in stderr and "check --proxy" in stderr
        assert "--url" not in stderr and SECRET not in stderr
    assert "check --url" in direct and "proxy" not in direct


def test_check_config_shows_no_secrets(unprivileged):
    process = unprivileged("check-config", "--config=", f"--header=X-Key: {SECRET}",
                           f"--proxy=http://me:{SECRET}@127.0.0.1:1")
    assert b"X-Key: ***" in process.stdout and SECRET.encode() not in process.stdout


@pytest.mark.parametrize("flags, complaint", [
    ([f"--header={SECRET}"], "this is not a header"),
    ([f"--header=X-Key: {SECRET}\r\nHost: b"], "header X-Key has a bad value"),
    (["--header=X-Key:"], "header X-Key has a bad value"),
    (["--header=content-length: 1"], "cannot be set"),
    ([f"--header=authorization: {SECRET}", "--bearer-token-file=t"], "more than one set"),
    ([f"--url=http://me:{SECRET}@127.0.0.1", "--bearer-token-file=t"], "more than one set"),
    (["--basic-user=me"], "go together"),
    ([f"--basic-user=me:{SECRET}", "--basic-password-file=p"], "give the name alone"),
    (["--tenant=a/b"], "refuse this --tenant"),
    (["--tenant=a", "--header=x-scope-orgid: b"], "keep one of the two"),
    (["--tls-key-file=k"], "add --tls-cert-file"),
    (["--tls-ca-file=c", "--url=http://127.0.0.1"], "in the clear"),
    ([f"--proxy=me:{SECRET}@127.0.0.1"], "does not start with http"),
    (["--relabel=rename pod k8s.pod.name"], "or use --protocol otlp"),
    (["--protocol=otlp", *(f"--label=k.{n}=v" for n in range(26))], "at most 25"),
    (["--protocol=ingest", *(f"--label=k{n}=v" for n in range(27))], "at most 26"),
])
def test_bad_settings_are_refused(unprivileged, flags, complaint):
    process = unprivileged("check-config", "--config=", *flags)
    assert process.status != 0 and complaint in process.stderr and SECRET not in process.stderr
