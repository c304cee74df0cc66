"""IP addresses, as libzmq takes them and as people read them."""

import socket


def resolve(host: str) -> list[str]:
    """A name's first IPv4 and first IPv6 address, where it has them, as parts of an endpoint."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    first = {family: address for family, *_, address in reversed(found)}
    addresses = [str(first[socket.AF_INET][0])] if socket.AF_INET in first else []
    if ipv6 := first.get(socket.AF_INET6):
        interface = f"%{ipv6[-1]!s}" if ipv6[-1] else ""  # of a link-local one, as mDNS gives
        addresses.append(f"[{ipv6[0]!s}{interface}]")
    return addresses


def plain_address(address: str) -> str:
    """A socket that takes both kinds of address gives an IPv4 one in IPv6's form."""
    return address.removeprefix("::ffff:") if "." in address else address
