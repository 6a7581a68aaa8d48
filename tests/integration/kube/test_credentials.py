import asyncio
import base64
import json
import os
import shutil
import ssl
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from berth.kube import credentials
from berth.kube.client import ApiClient, with_client
from berth.kube.credentials import CredentialSource
from berth.model.kinds import NAMESPACES
from berth.model.meta import InputError
from berth.sandbox.process import LOOPBACK, free_port
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def no_ambient_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path / "account")


@pytest.fixture
def write(control_plane, tmp_path):
    shutil.copy(control_plane.ca_file, tmp_path / "ca.crt")

    def write_kubeconfig(name="main", user=None, cluster=None):
        base = {"server": control_plane.url, "certificate-authority": "ca.crt"}
        config = {
            "current-context": name,
            "clusters": [{"name": name, "cluster": base | (cluster or {})}],
            "users": [{"name": name, "user": user or {"token": control_plane.token}}],
            "contexts": [
                {"name": name, "context": {"cluster": name, "user": name, "namespace": name}}
            ],
        }
        (tmp_path / name).write_text(yaml.safe_dump(config))
        return tmp_path / name

    return write_kubeconfig


async def reaches(client):
    return (await client.get(NAMESPACES, "", "default")).metadata.name == "default"


async def works(kubeconfig, context=None):
    return await asyncio.to_thread(with_client, kubeconfig, context, reaches)


def exec_user(script):
    plugin = {"command": sys.executable, "args": ["-c", script]}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **plugin}}


def exec_printing(status):
    reply = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    return exec_user(f"import json; print(json.dumps({reply} | {{'status': {status}}}))")


def write_minimal_certificate(path):
    """Self-signed, with no key identifiers or key usage. The file also holds the key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "minimal")])
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("minimal")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)


async def test_the_first_of_several_kubeconfigs_chooses_the_context(write, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    paths = [tmp_path / "absent", tmp_path / "empty", write("one"), write("two", {"token": "bad"})]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, paths)))
    assert await works(None)
    loaded = CredentialSource().current()
    assert (loaded.default_namespace, loaded.own_namespace) == ("one", "kube-system")
    with pytest.raises(InputError, match=r"401.*Log in again"):
        await works(None, "two")
    with pytest.raises(InputError, match=r"no context named 'three'.*one, two"):
        await works(None, "three")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_kubeconfig_saved_on_windows_works(write, encoding):
    path = write()
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert await works(path)


@pytest.mark.parametrize("how", ["tokenFile", "exec"])
async def test_a_refused_token_is_loaded_again(write, tmp_path, control_plane, how):
    token = tmp_path / "token"
    token.write_text("expired\n")
    plugin = exec_printing(f"{{'token': open({str(token)!r}).read().strip()}}")
    path = write(user=plugin if how == "exec" else {"tokenFile": "token"})
    async with ApiClient(CredentialSource(path)) as client:
        token.write_text(control_plane.token + "\r\n")
        assert await reaches(client)


def test_credentials_are_reloaded_in_time_and_stay_on_their_cluster(write, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_RELOAD_SECONDS", 0.05)
    monkeypatch.setenv("KUBECONFIG", f"{write('one')}{os.pathsep}{write('two')}")
    source = CredentialSource()
    path = write("one", {"token": "rotated"})
    path.write_text(path.read_text().replace("current-context: one", "current-context: two"))
    wait_for(lambda: source.current().authorization == "Bearer rotated", "the new token")


async def test_a_pod_uses_its_service_account(control_plane, tmp_path, monkeypatch):
    account = tmp_path / "account"
    account.mkdir()
    shutil.copy(control_plane.ca_file, account / "ca.crt")
    (account / "token").write_text(control_plane.token)
    (account / "namespace").write_text("berth-system")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(control_plane.port))
    assert await works(None)
    assert CredentialSource().current().own_namespace == "berth-system"


async def test_minimal_certificates_a_server_name_and_a_proxy(write, tmp_path, monkeypatch):
    def as_in_python_3_13(**options):
        tls = default_context(**options)
        tls.verify_flags |= ssl.VERIFY_X509_STRICT
        return tls

    default_context = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    write_minimal_certificate(pem := tmp_path / "minimal.pem")
    serving = default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    serving.load_cert_chain(pem)
    serving.verify_mode = ssl.CERT_REQUIRED
    requests = []

    async def tunnel_and_answer(reader, writer):
        requests.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await writer.start_tls(serving)
        await reader.readuntil(b"\r\n\r\n")
        body = json.dumps({"metadata": {"name": "default"}}).encode()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
        writer.close()

    port = free_port()
    cluster = {
        "certificate-authority": pem.name,
        "tls-server-name": "minimal",
        "proxy-url": f"http://{LOOPBACK}:{port}",
    }
    path = write(user={"client-certificate": pem.name, "client-key": pem.name}, cluster=cluster)
    async with await asyncio.start_server(tunnel_and_answer, LOOPBACK, port):
        assert await works(path)
    assert requests[0].startswith(b"CONNECT ")


def oidc_user(issuer, seconds_left):
    claims = json.dumps({"exp": int(time.time()) + seconds_left}).encode()
    config = {
        "id-token": f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.c2ln",
        "refresh-token": "good-for-one-use",
        "idp-issuer-url": issuer,
        "client-id": "kubectl",
        "client-secret": "secret",
    }
    return {"auth-provider": {"name": "oidc", "config": config}}


READ_ONLY = [["explain", "p"], ["simulate", "--from-cluster"], ["rebalance"]]


@pytest.mark.parametrize("command", READ_ONLY, ids=lambda command: command[0])
def test_an_expired_oidc_token_is_left_for_kubectl_to_renew(write, proxy, command):
    path = write(user=oidc_user(issuer=proxy.url, seconds_left=-1))
    before = path.read_bytes()
    result = subprocess.run(
        [sys.executable, "-m", "berth", *command, f"--kubeconfig={path}"],
        capture_output=True,
        text=True,
    )
    assert (result.returncode, "Run kubectl once" in result.stderr) == (2, True), result.stderr
    assert not proxy.requests
    assert path.read_bytes() == before


async def test_an_oidc_token_is_used_to_its_end(write, proxy, control_plane):
    # The kubernetes package would renew a token with under five minutes left.
    user = oidc_user(issuer=proxy.url, seconds_left=240)
    config = user["auth-provider"]["config"]
    loaded = CredentialSource(write(user=user)).current()
    assert loaded.authorization == f"Bearer {config['id-token']}"

    config["id-token"] = control_plane.token
    before = (path := write(user=user)).read_bytes()
    assert await works(path)
    assert not proxy.requests
    assert path.read_bytes() == before


async def test_tls_goes_unverified_if_the_kubeconfig_says_so(write):
    assert await works(
        write(cluster={"certificate-authority": "", "insecure-skip-tls-verify": True})
    )


FAILURES = {
    "no CA": ({"cluster": {"certificate-authority": ""}}, "is not trusted"),
    "quoted false": ({"cluster": {"insecure-skip-tls-verify": "false"}}, "without quotes"),
    "gcp": (
        {"user": {"auth-provider": {"name": "gcp", "config": {"cmd-path": "false"}}}},
        "'gcp'.*credential plugin",
    ),
    "azure": ({"user": {"auth-provider": {"name": "azure"}}}, "'azure'.*credential plugin"),
    "no OIDC token": ({"user": {"auth-provider": {"name": "oidc"}}}, "Run kubectl once"),
    "malformed provider": ({"user": {"auth-provider": "oidc"}}, "malformed"),
    "unrelated CA": ({"cluster": {"certificate-authority": "other.pem"}}, "is not trusted"),
    "missing CA": ({"cluster": {"certificate-authority": "lost.pem"}}, "lost.pem"),
    "no scheme": ({"cluster": {"server": LOOPBACK}}, "starts with https://"),
    "bad port": ({"cluster": {"server": f"https://{LOOPBACK}:port"}}, "starts with https://"),
    "open bracket": ({"cluster": {"server": "https://[::1"}}, "starts with https://"),
    "SOCKS": ({"cluster": {"proxy-url": f"socks5://{LOOPBACK}"}}, "not an HTTP proxy"),
    "missing token file": ({"user": {"tokenFile": "lost"}}, "No such file"),
    "impersonation": ({"user": {"as": "someone"}}, "impersonates"),
    "two-line token": ({"user": {"token": "a\nb"}}, "single line"),
    "failing plugin": ({"user": exec_user("exit('log in first')")}, "plugin.*log in first"),
    "empty plugin reply": ({"user": exec_printing("{}")}, "plugin.*failed"),
}


@pytest.mark.parametrize(("fault", "message"), FAILURES.values(), ids=FAILURES)
async def test_bad_credentials_name_the_cause(write, tmp_path, fault, message):
    write_minimal_certificate(tmp_path / "other.pem")
    with pytest.raises(InputError, match=message):
        await works(write(**fault))


async def test_no_cluster_names_the_cause(write, tmp_path):
    with pytest.raises(InputError, match=r"No cluster to talk to.*--kubeconfig"):
        await works(None)
    with pytest.raises(InputError, match=r"Cannot read.*lost"):
        await works(tmp_path / "lost")
    with pytest.raises(InputError, match="is unreachable"):
        await works(write(cluster={"server": f"https://{LOOPBACK}:{free_port()}"}))


ROUTES = {
    "proxied": ("https://api.example", "other.example", "http://proxy.example:3128"),
    "domain exempt": ("https://api.example:6443", "other, .example", None),
    "network exempt": ("https://192.0.2.1", "localhost, 192.0.2.0/24", None),
    "another network": ("https://192.0.2.1", "198.51.100.0/24", "http://proxy.example:3128"),
    "loopback": (f"https://{LOOPBACK}:6443", "", None),
}


@pytest.mark.parametrize(("server", "exempt", "expected"), ROUTES.values(), ids=ROUTES)
def test_the_environment_chooses_a_proxy(write, monkeypatch, server, exempt, expected):
    """Credentials are only loaded: nothing is connected to."""
    for name, value in {"HTTPS_PROXY": "proxy.example:3128", "NO_PROXY": exempt}.items():
        monkeypatch.delenv(name.lower(), raising=False)
        monkeypatch.setenv(name, value)
    assert CredentialSource(write(cluster={"server": server})).current().proxy == expected
