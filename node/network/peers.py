"""Find the entry under `peers` for a caller."""

import ipaddress
import socket
from collections.abc import Sequence

from node.config import ANY, Peer
from node.config.hosts import network_of


def plain_address(address: str) -> str:
    return address.removeprefix("::ffff:")


def _has_address(peer: Peer, address: str) -> bool:
    if peer.host in (None, ANY):
        return peer.host == ANY
    assert peer.host
    if network := network_of(peer.host):
        return ipaddress.ip_address(address) in network
    try:
        return address in {found[4][0] for found in socket.getaddrinfo(peer.host, None)}
    except (OSError, UnicodeError):
        return False


def find_peer(peers: Sequence[Peer], ae_title: str, address: str) -> Peer | None:
    """An entry for the title itself outranks one for any title."""
    return next(
        (peer for title in (ae_title, ANY) for peer in peers if peer.ae_title == title and _has_address(peer, address)),
        None,
    )
