"""What every kind of destination must do."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from mammography.images.header import Header
from mammography.messages.message import Message
from node.config import Peer
from node.destinations.rejection_note import rejection_note
from node.ledger.records import Commitment, Delivery, Outcome
from node.ledger.retractions import Retraction
from node.network.calling import UnreachableError
from node.network.transport import tls_context
from node.site import Site

__all__ = ["Destination", "MessageDestination", "UnreachableError"]


class Destination(ABC):
    """Delivers outputs to one peer. Claims, retries and the record of what it holds are not its business.

    An instance serves one batch: a study's outputs that wait for this peer.
    """

    commitment: Commitment | None = None  # set if what was delivered still awaits the peer's word

    def __init__(self, site: Site, peer: Peer) -> None:
        self.site, self.peer = site, peer

    @abstractmethod
    def check(self) -> None:
        """Try the peer without leaving anything there. Raises UnreachableError, with the remedy."""

    @abstractmethod
    def connect(self, outputs: Sequence[Delivery]) -> AbstractContextManager[object]:
        """`deliver` is called inside this. Raises UnreachableError, and then nothing has gone out."""

    @abstractmethod
    def deliver(self, output: Delivery, path: Path) -> Outcome:
        """Send one file, and say: done, try later, or refused. Raises UnreachableError only if nothing went out."""

    def finish(self, delivered: Sequence[Delivery]) -> None:  # noqa: B027
        """Called while still connected, once the ledger has the outcomes."""

    def retraction(self, retraction: Retraction) -> tuple[Header, bytes] | None:
        """Make the DICOM object that takes earlier ones back, if this peer is to get one."""
        return rejection_note(retraction) if self.peer.rejection_notes else None

    def tls_context(self) -> ssl.SSLContext:
        """With `tls: true` both sides show a certificate of the site's. Otherwise the system's authorities are used."""
        tls = self.site.config.tls
        return tls_context(tls, server=False) if self.peer.tls and tls else ssl.create_default_context()


class MessageDestination(Destination):
    """A destination that takes messages, which are written for it alone. Its retractions are messages too."""

    suffix: str  # of a message's file

    @abstractmethod
    def encode(self, message: Message) -> bytes:
        """This is called once for each message. Every try then delivers the same bytes."""
