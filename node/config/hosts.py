"""Host names, addresses and networks, as the configuration gives them."""

import ipaddress
import re

ANY = "*"

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


def network_of(host: str) -> Network | None:
    """Return the addresses that a host stands for, or None if it is a name."""
    try:
        return ipaddress.ip_network(host, strict=False)
    except ValueError:
        return None


def check_peer_host(host: str) -> str:
    host = host.strip()
    if host == ANY or network_of(host):
        return host
    if "/" in host:
        raise ValueError("write a network as 10.1.0.0/16, with a prefix of at most 32 bits (128 for IPv6)")
    # The system's resolver would read these as octal, hexadecimal or short forms of another address.
    if all(re.fullmatch(r"\d*|0x[0-9a-f]+", part) for part in host.lower().split(".")):
        raise ValueError("write an address as four numbers from 0 to 255, with no leading zeros")
    if not re.fullmatch(r"[\w.-]+", host):
        raise ValueError("use a name or an address, with no port")
    return host


def check_own_host(host: str) -> str:
    if "/" in host:
        raise ValueError("use one name or address, not a network")
    return check_peer_host(host)


def covers(first: str, second: str) -> bool:
    """Say whether every caller that fits the second host fits the first, as far as that shows without a look-up."""
    wide, narrow = (network_of("127.0.0.1" if host.lower() == "localhost" else host) for host in (first, second))
    if wide and narrow:
        return narrow[0] in wide and narrow[-1] in wide
    return first == ANY or first.lower() == second.lower()


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"127\.[\d.]+|::1|localhost", host))
