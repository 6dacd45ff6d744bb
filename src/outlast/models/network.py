"""The way to an endpoint: its URL, and the proxy and certificates that a session's `env` names."""

import os
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

from outlast.messages import Endpoint
from outlast.models.errors import ModelError
from outlast.models.providers import is_http_url, is_loopback

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")

Trust = tuple[str | None, str | None]  # a file and a folder of certificates


def import_http_library() -> None:
    """Imports aiohttp without the two certificate stores that it would load, at 25 ms each.

    Its default TLS context then trusts nothing, so this is only for a process in which
    `ModelClient`, which brings its own, is aiohttp's one user. The variable is changed only
    during the import; a process that another thread starts meanwhile would inherit it.
    """
    saved = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        import aiohttp.connector  # noqa: F401 - the module that loads them
    finally:
        if saved is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = saved


def url_of(endpoint: Endpoint, path: str) -> str:
    """Takes a base URL as people write it: with or without `/v1`, or the whole path."""
    parts = urlsplit(endpoint.base_url)
    base = parts.path.removesuffix(path)
    if path.startswith("/v1/"):
        base = base.removesuffix("/v1")
    elif not parts.path:
        base = "/v1"
    return parts._replace(path=base + path).geturl()


def proxy_for(endpoint: Endpoint, env: Mapping[str, str]) -> str | None:
    parts = urlsplit(endpoint.base_url)
    proxy = _setting(env, f"{parts.scheme}_proxy") or _setting(env, "all_proxy")
    if not proxy or is_loopback(endpoint):
        return None
    import urllib.request

    bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
    if bypass(parts.netloc, {"no": _setting(env, "no_proxy")}):
        return None
    proxy = proxy if "://" in proxy else "http://" + proxy
    if not is_http_url(proxy):  # it may hold a password, so the message does not repeat it
        raise ModelError(
            "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is not an http:// or https:// URL. "
            "SOCKS is not supported. Correct it, or name the model's host in NO_PROXY."
        )
    return proxy


def trust_in(env: Mapping[str, str]) -> Trust:
    bundle = next(filter(None, map(env.get, _BUNDLE_VARIABLES)), None)
    return bundle, env.get("SSL_CERT_DIR") or None


def tls_context(trust: Trust) -> ssl.SSLContext:
    """Reads the disk: call it in a thread."""
    bundle, folder = trust
    defaults = ssl.get_default_verify_paths()
    if not (bundle or folder or defaults.cafile or defaults.capath):
        import truststore  # OpenSSL has no store here: ask the operating system's

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=bundle, capath=folder)
    except OSError as error:
        raise ModelError(
            f"Cannot load the certificates in {bundle or folder}: {error.strerror}. "
            "Point SSL_CERT_FILE at a PEM file, or unset it."
        ) from None


def _setting(env: Mapping[str, str], name: str) -> str:
    return (env.get(name) or env.get(name.upper()) or "").strip()
