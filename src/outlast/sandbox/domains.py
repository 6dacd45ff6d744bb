"""Host names and addresses: how they are spelled, matched and told from local ones."""

import ipaddress
import re
import socket

_NAME = re.compile(r"(?:[a-z0-9_](?:[a-z0-9_-]{0,62})\.)*[a-z0-9_][a-z0-9_-]{0,62}")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def split_authority(text: str) -> tuple[str, int | None]:
    """The one spelling of `host` or `host:port`. Raises ValueError if it is neither."""
    parts = re.fullmatch(r"(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?", text)
    host, port = (parts[1] or parts[2], parts[3]) if parts else (text, None)
    if ":" in host and "%" not in host:
        host = str(ipaddress.IPv6Address(host))
    else:
        host = (host if host.isascii() else host.encode("idna").decode()).lower().removesuffix(".")
        if len(host) > 253 or not _NAME.fullmatch(host):
            raise ValueError(f"{text!r} is not a host name")
        if re.fullmatch(r"\d+|0x[0-9a-f]*", host.rpartition(".")[2]):
            try:  # resolvers read 0x7f.1 and 2130706433 as addresses, so a person must see that
                host = socket.inet_ntoa(socket.inet_aton(host))
            except OSError:
                raise ValueError(f"{text!r} is not an address") from None
    if port is not None and not 0 < int(port) < 65536:
        raise ValueError(f"{text!r} has no valid port")
    return host, None if port is None else int(port)


def join_authority(host: str, port: int | None) -> str:
    return host if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split_pattern(pattern: str) -> tuple[str, int | None]:
    """As `split_authority`, but the name may be `*` or begin with `*.`."""
    if pattern.partition(":")[0] == "*":
        return "*", split_authority("any" + pattern[1:])[1]
    name, port = split_authority(pattern.removeprefix("*."))
    return "*." * pattern.startswith("*.") + name, port


def matches(pattern: str, host: str, port: int | None) -> bool:
    """`example.org` is that name, `*.example.org` those below it, `*` all; each may have a port."""
    try:
        name, only_port = split_pattern(pattern)
    except ValueError:
        return False
    named = host.endswith(name[1:]) if name.startswith("*") else host == name
    return named and only_port in (None, port)


def is_local(host: str) -> bool:
    """Whether this name or address is, on its face, this machine or a private network."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64 or int(address) >> 32 in (0, 0xFFFF):
            address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        elif address.is_site_local:
            return True
        else:
            address = address.sixtofour or address
    return not address.is_global or address.is_multicast
