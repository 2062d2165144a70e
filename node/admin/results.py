"""`results`: the stored results beside the readers' verdicts, for `evaluate` and `recalibrate`."""

import csv
from collections.abc import Iterator, Sequence
from datetime import date
from typing import TextIO

from mammography.result_rows import ResultRow
from node.admin.cohort_table import pseudonym, safe_cell
from node.admin.verdicts import as_cells
from node.ledger import events, summaries, verdicts
from node.ledger.database import Connection
from node.site import Site


def _rows(connection: Connection, page: Sequence[summaries.StoredResult], key: bytes) -> Iterator[ResultRow]:
    listed = [each.study for each in page]
    labels, notes = verdicts.labels(connection, listed), verdicts.notes(connection, listed)
    for each in page:
        study, identity = each.study, each.study.identity
        yield ResultRow.of(
            each.findings,
            study_instance_uid=study.uid,
            accession_number=identity.accession_number,
            patient=pseudonym(key, identity.issuer, identity.patient_id or study.uid),
            device=each.device,
            screening=each.screening,
            notes="\n".join(notes.get(study.id, ())),
            **as_cells(labels.get(study.id, {})),
        )


def write_results(site: Site, out: TextIO, actor: str, since: date | None, until: date | None) -> int:
    """Write a row for each finished exam from one day to another, and return their number."""
    first, last = f"{since:%Y%m%d}" if since else "0", f"{until or date.max:%Y%m%d}999999"
    key, writer, number = site.secret("pseudonym-key").encode(), csv.writer(out), 0
    summaries.catch_up(site.ledger)
    with site.ledger.write() as connection:
        detail = f"results, from {since or 'the start'} to {until or 'now'}"
        entry = events.record(connection, None, actor, "exported", detail)
    writer.writerow(ResultRow.model_fields)
    for page in summaries.stored_results(site.ledger, first, last):
        with site.ledger.read() as connection:
            rows = list(_rows(connection, page, key))
        with site.ledger.write() as connection:  # No row leaves before the audit trail names its woman.
            events.add_studies(connection, entry, [each.study.id for each in page])
        writer.writerows([safe_cell(value) for _, value in row] for row in rows)
        number += len(rows)
    return number
