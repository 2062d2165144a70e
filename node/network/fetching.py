"""Find mammograms at a PACS with C-FIND, and have it send them with C-MOVE."""

from collections.abc import Sequence
from typing import Any

from pydicom import Dataset

from mammography.attributes import text
from mammography.reports.context import item
from node.config import Config, Peer
from node.network.calling import UnreachableError, call, plain_context
from node.network.contexts import STUDY_ROOT

_FIND, _MOVE, _ = STUDY_ROOT


def find_mammograms(config: Config, peer: Peer, keys: dict[str, str], handlers: Sequence[Any] = ()) -> list[Dataset]:
    """Query at the study level. An empty key asks for that attribute in the answers."""
    query = item(QueryRetrieveLevel="STUDY", ModalitiesInStudy="MG", StudyInstanceUID="", **keys)
    if not "".join(keys.values()).isascii():
        query.SpecificCharacterSet = "ISO_IR 192"
    with call(config, peer, [plain_context(_FIND)], handlers) as association:
        responses = list(association.send_c_find(query, _FIND))
    if not responses or responses[-1][0].get("Status") != 0:
        raise UnreachableError(f"{peer.ae_title} did not complete a query: check that it lets {config.ae_title} query")
    # Not every archive matches on the modality.
    answers = [answer for _, answer in responses if answer and "MG" in (text(answer, "ModalitiesInStudy") or "MG")]
    return [answer for answer in answers if text(answer, "StudyInstanceUID")]


def move_study(config: Config, peer: Peer, uid: str, seconds: float, handlers: Sequence[Any] = ()) -> bool:
    """Return whether all of the study was sent to this node. The peer may stay silent for `seconds`."""
    with call(config, peer, [plain_context(_MOVE)], handlers) as association:
        association.dimse_timeout = association.network_timeout = seconds
        wanted = item(QueryRetrieveLevel="STUDY", StudyInstanceUID=uid)
        statuses = [status.get("Status") for status, _ in association.send_c_move(wanted, config.ae_title, _MOVE)]
    return statuses[-1:] == [0]
