"""The C-STORE SCU that delivers outputs."""

from collections.abc import Callable
from typing import Any

from pydicom import dcmread
from pynetdicom import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category
from sqlalchemy import Row

from node.ledger.deliveries import Outcome
from node.store import Store

NOT_ACCEPTED = Outcome("it does not accept this SOP class", refused=True)
MISSING_FILE = Outcome("the output's file is missing from data_dir", refused=True)
Send = Callable[[Row[Any]], Outcome]


def c_store(association: Association, store: Store, item: Row[Any]) -> Outcome:
    if not any(context.abstract_syntax == item.sop_class_uid for context in association.accepted_contexts):
        return NOT_ACCEPTED
    if not store.path(item.path).is_file():
        return MISSING_FILE
    code = (
        association.send_c_store(dcmread(store.path(item.path))).get("Status") if association.is_established else None
    )
    if code is None:
        return Outcome("the association broke off")
    if code_to_category(code) in (STATUS_SUCCESS, STATUS_WARNING):
        return Outcome()
    if code >> 8 == 0xA7:
        return Outcome(f"it is out of resources (status 0x{code:04X})")
    return Outcome(f"it answered with status 0x{code:04X}", refused=True)
