"""Proxies and certificates come from the session's environment, never the host's."""

import asyncio
import datetime
import ipaddress
import ssl
import subprocess
import sys

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from outlast.messages import Endpoint
from outlast.models.errors import ModelError
from outlast.models.network import proxy_for, url_of
from outlast.testing import encode_stream, http


def test_a_request_goes_through_the_sessions_proxy(talk_to):
    talk = talk_to(["done"], base_url="http://model.invalid/v1")
    talk.env = {"HTTP_PROXY": f"http://me:pw@127.0.0.1:{talk.model.port}"}
    assert talk.ask().stop == "done"
    headers = talk.model.requests[0].headers
    assert (headers["host"], headers["proxy-authorization"]) == ("model.invalid", "Basic bWU6cHc=")


@pytest.mark.parametrize(
    ("url", "env", "expected"),
    [
        ("https://a.test", {"https_proxy": "p.test:1"}, "http://p.test:1"),
        ("https://a.test", {"ALL_PROXY": "http://p.test"}, "http://p.test"),
        ("https://a.test", {"HTTP_PROXY": "http://p.test"}, None),
        ("https://x.a.test", {"HTTPS_PROXY": "http://p.test", "NO_PROXY": "b.test, .a.test"}, None),
        ("http://localhost:1", {"http_proxy": "http://p.test"}, None),
    ],
)
def test_choice_of_proxy(url, env, expected):
    assert proxy_for(Endpoint("p:m", "chat", url), env) == expected


@pytest.mark.parametrize("proxy", ["socks5://me:secret-word@p.test", "http://me:secret-word@[p"])
def test_a_proxy_that_cannot_be_used_is_refused_without_its_password(proxy):
    with pytest.raises(ModelError, match="HTTPS_PROXY") as raised:
        proxy_for(Endpoint("p:m", "chat", "https://a.test"), {"HTTPS_PROXY": proxy})
    assert "secret-word" not in str(raised.value)


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("http://h:1", "/chat/completions", "http://h:1/v1/chat/completions"),
        ("http://h/api/v3", "/chat/completions", "http://h/api/v3/chat/completions"),
        ("http://h/v1/chat/completions", "/chat/completions", "http://h/v1/chat/completions"),
        ("http://h/openai?api-version=1", "/responses", "http://h/openai/responses?api-version=1"),
        ("http://h/v1", "/v1/messages", "http://h/v1/messages"),
        ("http://h/anthropic", "/v1/messages", "http://h/anthropic/v1/messages"),
    ],
)
def test_base_urls_as_people_write_them(base, path, expected):
    assert url_of(Endpoint("p:m", "chat", base), path) == expected


def write_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=test"), datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, form, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)


def test_a_private_authority_is_trusted_only_by_the_session_that_names_it(talk_to, tmp_path):
    write_certificate(bundle := tmp_path / "bundle.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bundle)
    answer = http.head(200, {}) + b"".join(map(http.chunk, [*encode_stream("chat", "ok"), b""]))

    async def serve(reader, writer):
        await reader.readuntil(b"]}")
        writer.write(answer)
        writer.close()

    talk = talk_to([])
    server = talk.runner.run(asyncio.start_server(serve, "127.0.0.1", 0, ssl=context))
    talk.switch("chat", base_url=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    talk.env = {"SSL_CERT_FILE": str(bundle)}
    assert talk.ask().stop == "done"
    talk.env = {}
    with pytest.raises(ModelError, match="not trusted"):
        talk.ask()
    talk.env = {"SSL_CERT_FILE": str(tmp_path / "missing.pem")}
    with pytest.raises(ModelError, match=r"missing\.pem"):
        talk.ask()
    server.close()


def test_imports_stay_light():
    program = """
import os, sys
import outlast.models.providers, outlast.models.conversation, outlast.testing
assert "aiohttp" not in sys.modules
before = dict(os.environ)
from outlast.models.network import import_http_library
import_http_library()
import outlast.models.client
assert before == dict(os.environ) and "genai_prices" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
