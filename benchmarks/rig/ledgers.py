"""A ledger as years of use would leave it: rows only, with no files behind them."""

import time
from datetime import date, timedelta
from typing import Any

import numpy as np
from sqlalchemy import func, select

from mammography.findings import Findings, ImageFinding
from mammography.images.header import Kind, parse_header
from mammography.images.selection import POSITIONS
from models.simulation.dicom import Exam
from node.ledger.records import StoredFile
from node.ledger.schema import deliveries, events, objects, revisions, studies
from node.ledger.search_keys import keys_of
from node.ledger.studies import object_columns
from node.site import Site

STUDIES_A_DAY = 60
FIRST_DAY = date(2020, 1, 1)
_OUTPUTS = ("measurement_sr", "cad_sr", "summary")


def _study_row(n: int, *, row_id: int, at: float) -> dict[str, Any]:
    name, patient_id, accession_number = f"Family{n // 2}^Given{n // 2 % 977}", f"P{n // 2}", f"A{n}"
    return {
        "id": row_id,
        "uid": f"9.{n}",
        "state": "analysed",
        "revision": 1,
        "bac": "not_detected",
        "recall_assessed": True,
        "sender": "MODALITY",
        "patient_name": name,
        "folded_name": name.casefold(),
        "patient_id": patient_id,
        "birth_date": "19550101",
        "accession_number": accession_number,
        "search_keys": keys_of([(patient_id, name, accession_number)]),
        "study_date": f"{FIRST_DAY + timedelta(n // STUDIES_A_DAY):%Y%m%d}",
        "first_received_at": at,
        "last_received_at": at,
        "last_stored_at": at,
    }


def fill(site: Site, count: int) -> None:
    """Study n has patient ID P(n/2), accession number An and UID 9.n. For SQLite: it sets row IDs itself."""
    headers = [
        parse_header(Exam("OLD", 0.1).image(*position, Kind.PROCESSED, np.zeros((2, 2), np.uint16), 12))
        for position in POSITIONS
    ]
    templates = [object_columns(StoredFile(header, "absent", "", 27_000_000)) for header in (*headers, *headers[:3])]
    amount: dict[str, Any] = {"bac_area_mm2": 0, "calcium_mass_mg": 0, "mass_method": "estimated"}
    images = [
        ImageFinding(
            sop_instance_uid=each.sop_instance_uid, laterality=each.laterality, view=each.view, used=True, **amount
        )
        for each in headers
    ]
    findings = Findings(study_instance_uid="9", bac="not_detected", images=images, **amount).model_dump(mode="json")
    with site.ledger.read() as connection:
        first, first_object = (
            1 + (connection.scalar(select(func.max(table.c.id))) or 0) for table in (studies, objects)
        )
    for start in range(0, count, 5000):
        rows: dict[Any, list[dict[str, Any]]] = {
            table: [] for table in (studies, objects, revisions, deliveries, events)
        }
        for n in range(start, min(count, start + 5000)):
            at, study = time.time() - (count - n), {"study_id": first + n}
            rows[studies].append(_study_row(n, row_id=first + n, at=at))
            made = {
                "number": 1,
                "created_at": at,
                "findings": findings,
                "worker": "",
                "device": "",
                "seconds": {},
            }
            rows[revisions].append(study | made)
            for index, (template, kind) in enumerate(zip(templates, (None, None, None, None, *_OUTPUTS), strict=True)):
                row_id = first_object + 7 * n + index
                uids = {"sop_instance_uid": f"9.{n}.{index}", "series_instance_uid": f"9.{n}.{max(index, 3)}.1"}
                rows[objects].append(
                    template | study | uids | {"id": row_id, "kind": kind, "revision": 1, "usable": not kind}
                )
                rows[events].append(study | {"at": at, "actor": "MODALITY", "action": "received", "detail": ""})
                if kind:
                    rows[deliveries].append(
                        study
                        | {"object_id": row_id, "destination": "PACS", "state": "sent", "queued_at": at, "sent_at": at}
                    )
        with site.ledger.write() as connection:
            for table, values in rows.items():
                connection.execute(table.insert(), values)
