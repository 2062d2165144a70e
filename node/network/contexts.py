"""The SOP classes and transfer syntaxes that the node accepts."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from pydicom import uid
from pynetdicom import ALL_TRANSFER_SYNTAXES, Association, build_context, sop_class
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import ServiceClass, StorageServiceClass

from mammography.images.header import LOSSY_SYNTAXES
from node.config import Peer

VERIFICATION = uid.UID("1.2.840.10008.1.1")
COMMITMENT = uid.UID("1.2.840.10008.1.20.1")
PATIENT_ROOT = tuple(uid.UID(f"1.2.840.10008.5.1.4.1.2.1.{service}") for service in (1, 2, 3))  # find, move, get
STUDY_ROOT = tuple(uid.UID(f"1.2.840.10008.5.1.4.1.2.2.{service}") for service in (1, 2, 3))
PLAIN_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)

_MAY_BE_LOSSY = (*LOSSY_SYNTAXES, uid.JPEG2000, uid.HTJ2K)
_MAX_PRIVATE_CLASSES = 1000
_private_classes: set[str] = set()


def _is_storage(abstract_syntax: uid.UID) -> bool:
    """Private and retired classes count too: refusing an object can stall the sender's whole queue."""
    service = sop_class.uid_to_service_class(abstract_syntax)
    unknown = service is ServiceClass and (abstract_syntax.is_private or "Storage" in abstract_syntax.keyword)
    if unknown and abstract_syntax.is_valid and len(_private_classes) < _MAX_PRIVATE_CLASSES:
        _private_classes.add(abstract_syntax)
        sop_class.register_uid(abstract_syntax, f"Private_{abstract_syntax.replace('.', '_')}", StorageServiceClass)
        return True
    return service is StorageServiceClass


def accepts(association: Association, abstract_syntax: str, transfer_syntax: str | None = None) -> bool:
    return any(
        each.abstract_syntax == abstract_syntax and transfer_syntax in (None, each.transfer_syntax[0])
        for each in association.accepted_contexts
    )


def offer(peer: Peer, requested: Sequence[PresentationContext], fetched: Collection[str]) -> list[PresentationContext]:
    """Return the requested contexts that this peer may use, in its own order of syntaxes but with lossy ones last.

    `fetched` are the classes that it wants by C-GET. Any object can go in a plain syntax, so there those come first.
    """
    syntaxes: dict[uid.UID, dict[uid.UID, None]] = defaultdict(dict)
    for context in requested:
        if context.abstract_syntax:
            syntaxes[context.abstract_syntax] |= {
                each: None for each in context.transfer_syntax if each in ALL_TRANSFER_SYNTAXES
            }
    services = [VERIFICATION]
    if "query" in peer.allow:
        services += [*PATIENT_ROOT, *STUDY_ROOT]
    if peer.commit:
        services.append(COMMITMENT)
    offered = []
    for abstract_syntax, known in syntaxes.items():
        if known and (abstract_syntax in services or (peer.allow and _is_storage(abstract_syntax))):
            ranks = {
                each: (abstract_syntax in fetched and each not in PLAIN_SYNTAXES, each in _MAY_BE_LOSSY)
                for each in known
            }
            context = build_context(abstract_syntax, [*sorted(ranks, key=ranks.__getitem__)])
            # The roles that a peer may ask for: to send us objects, to take them by C-GET, to report on commitment.
            context.scu_role = abstract_syntax in services or "store" in peer.allow
            context.scp_role = "query" in peer.allow or abstract_syntax == COMMITMENT
            offered.append(context)
    return offered
