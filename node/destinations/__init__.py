"""The kinds of destination, one file each. `interface.Destination` is what each must do."""

from mammography.messages import MessageKind
from node.config import Peer
from node.destinations.c_store import CStore
from node.destinations.fhir import FhirServer
from node.destinations.interface import Destination, MessageDestination, UnreachableError
from node.destinations.mllp import Mllp
from node.destinations.stow import StowRs
from node.site import Site

__all__ = ["Destination", "MessageDestination", "UnreachableError", "destination_for"]


def destination_for(site: Site, peer: Peer) -> Destination:
    if peer.message_kind == MessageKind.HL7:
        return Mllp(site, peer)
    if peer.message_kind == MessageKind.FHIR:
        return FhirServer(site, peer)
    return StowRs(site, peer) if peer.url else CStore(site, peer)
