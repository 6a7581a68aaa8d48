"""The functions that Kubernetes adds to CEL and the library lacks, by signature."""

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface
from ipaddress import ip_address as parse_address
from ipaddress import ip_interface as parse_interface
from itertools import pairwise
from typing import Any

from berth.plugins.devices.cel import values
from berth.plugins.devices.cel.values import compare, nanos, pack, unpack

_URL = re.compile(
    r"(?=/|[^/]*:)(?:(?P<scheme>[A-Za-z][A-Za-z\d+.-]*):"
    r"(?://(?:[^/?#@]*@)?(?P<host>(?P<name>\[[^]/]*\]|[^/?#: ]*)(?::(?P<port>\d*))?)(?![^/?#]))?"
    r"(?!//)|(?=/))[^\x00-\x1f]*"
)


def _accepts(parse: Callable[..., object]) -> Callable[..., bool]:
    def accepts(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return accepts


def _ip(text: str) -> bytes:
    address = parse_address(text)
    if "%" in text or getattr(address, "ipv4_mapped", None):
        raise ValueError(f"the IP address {text!r} has a zone or is IPv4-mapped")
    return pack("IP", address)


def _cidr(text: str) -> bytes:
    address, _, length = text.partition("/")
    _ip(address)
    if not length.isdigit():
        raise ValueError(f"{text!r} is not a CIDR such as 10.0.0.0/8")
    return pack("CIDR", parse_interface(text))


def _address(value: bytes | str) -> IPv4Address | IPv6Address:
    return parse_address(unpack("IP", _ip(value) if isinstance(value, str) else value))


def _prefix(value: bytes | str) -> IPv4Interface | IPv6Interface:
    return parse_interface(unpack("CIDR", _cidr(value) if isinstance(value, str) else value))


def _contains_ip(outer: bytes, inner: bytes | str) -> bool:
    return _address(inner) in _prefix(outer).network


def _contains_cidr(outer: bytes, inner: bytes | str) -> bool:
    network, other = _prefix(outer).network, _prefix(inner).network
    return other.network_address in network and other.prefixlen >= network.prefixlen


def _is_global_unicast(value: bytes) -> bool:
    ip = _address(value)
    special = ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local
    return not special and str(ip) != "255.255.255.255"


def _is_link_local_multicast(value: bytes) -> bool:
    ip = _address(value)
    if ip.version == 4:
        return ip.packed[:3] == bytes([224, 0, 0])
    return ip.is_multicast and ip.packed[1] & 15 == 2


def _url(text: str) -> bytes:
    if not _URL.fullmatch(text):
        raise ValueError(f"{text[:64]!r} is not an absolute URL or path")
    return pack("URL", text)


def _url_part(value: bytes, part: str) -> str:
    match = _URL.fullmatch(unpack("URL", value))
    return (match and match[part]) or ""


def _last_index(items: list[Any], item: object) -> int:
    return max((at for at, other in enumerate(items) if other == item), default=-1)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity(string) Quantity": values.quantity,
    "isQuantity(string) bool": _accepts(values.quantity),
    "sign(Quantity) int": lambda value: values.sign(nanos(value)),
    "Quantity.sign() int": lambda value: values.sign(nanos(value)),
    "Quantity.isInteger() bool": values.is_integer,
    "Quantity.asInteger() int": values.as_integer,
    "Quantity.asApproximateFloat() double": lambda value: nanos(value) / values.NANO,
    "Quantity.add(Quantity|int) Quantity": lambda a, b: pack("Quantity", nanos(a) + nanos(b)),
    "Quantity.sub(Quantity|int) Quantity": lambda a, b: pack("Quantity", nanos(a) - nanos(b)),
    "Quantity.compareTo(Quantity) int": compare,
    "Quantity.isGreaterThan(Quantity) bool": lambda a, b: compare(a, b) > 0,
    "Quantity.isLessThan(Quantity) bool": lambda a, b: compare(a, b) < 0,
    "semver(string) Semver": values.semver,
    "semver(string,bool) Semver": values.semver,
    "isSemver(string) bool": _accepts(values.semver),
    "isSemver(string,bool) bool": _accepts(values.semver),
    "Semver.major() int": lambda value: values.precedence(value)[0],
    "Semver.minor() int": lambda value: values.precedence(value)[1],
    "Semver.patch() int": lambda value: values.precedence(value)[2],
    "Semver.compareTo(Semver) int": compare,
    "Semver.isGreaterThan(Semver) bool": lambda a, b: compare(a, b) > 0,
    "Semver.isLessThan(Semver) bool": lambda a, b: compare(a, b) < 0,
    "list.isSorted() bool": lambda items: all(a <= b for a, b in pairwise(items)),
    "list.sum() dyn": lambda items: sum(items[1:], items[0]) if items else 0,
    "list.min() dyn": lambda items: min(items),
    "list.max() dyn": lambda items: max(items),
    "list.indexOf(dyn) int": lambda items, item: items.index(item) if item in items else -1,
    "list.lastIndexOf(dyn) int": _last_index,
    "ip(string) IP": _ip,
    "isIP(string) bool": _accepts(_ip),
    "ip.isCanonical(string) bool": lambda text: str(_address(text)) == text,
    "IP.family() int": lambda value: _address(value).version,
    "IP.isUnspecified() bool": lambda value: _address(value).is_unspecified,
    "IP.isLoopback() bool": lambda value: _address(value).is_loopback,
    "IP.isLinkLocalUnicast() bool": lambda value: _address(value).is_link_local,
    "IP.isLinkLocalMulticast() bool": _is_link_local_multicast,
    "IP.isGlobalUnicast() bool": _is_global_unicast,
    "cidr(string) CIDR": _cidr,
    "isCIDR(string) bool": _accepts(_cidr),
    "CIDR.containsIP(IP|string) bool": _contains_ip,
    "CIDR.containsCIDR(CIDR|string) bool": _contains_cidr,
    "CIDR.ip() IP": lambda value: pack("IP", _prefix(value).ip),
    "CIDR.masked() CIDR": lambda value: pack("CIDR", _prefix(value).network),
    "CIDR.prefixLength() int": lambda value: _prefix(value).network.prefixlen,
    "url(string) URL": _url,
    "isURL(string) bool": _accepts(_url),
    "URL.getScheme() string": lambda value: _url_part(value, "scheme").lower(),
    "URL.getHost() string": lambda value: _url_part(value, "host"),
    "URL.getHostname() string": lambda value: _url_part(value, "name").strip("[]"),
    "URL.getPort() string": lambda value: _url_part(value, "port"),
}

NAMES = {signature.partition("(")[0].rpartition(".")[2] for signature in FUNCTIONS}
