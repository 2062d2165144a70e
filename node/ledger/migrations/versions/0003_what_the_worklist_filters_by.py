"""Keep each study's search keys, whether its recall was assessed, and why its result was never sent."""

from collections import defaultdict

import sqlalchemy as sa
from alembic import op

from node.ledger.search_keys import keys_of

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("studies", sa.Column("recall_assessed", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("studies", sa.Column("unsent", sa.Text(), nullable=False, server_default=""))
    op.add_column("studies", sa.Column("search_keys", sa.Text(), nullable=False, server_default=""))
    connection = op.get_bind()
    _fill_search_keys(connection)
    _fill_recall_assessed(connection)
    _fill_unsent(connection)


def _fill_search_keys(connection: sa.Connection) -> None:
    named = defaultdict(list)
    query = """SELECT id, patient_id, patient_name, accession_number FROM studies
               UNION ALL SELECT study_id, patient_id, folded_name, accession_number FROM other_patients"""
    for study_id, patient_id, name, accession_number in connection.execute(sa.text(query)):
        named[study_id].append((patient_id, name, accession_number))
    if rows := [{"id": study_id, "keys": keys_of(patients)} for study_id, patients in named.items()]:
        connection.execute(sa.text("UPDATE studies SET search_keys = :keys WHERE id = :id"), rows)


def _fill_recall_assessed(connection: sa.Connection) -> None:
    query = sa.text(
        """SELECT id, findings FROM studies JOIN revisions ON revisions.study_id = id AND number = revision
           WHERE void IS NULL"""
    ).columns(id=sa.Integer, findings=sa.JSON)
    rows = []
    for study_id, findings in connection.execute(query):
        scored = [breast["birads"] for breast in findings.get("breasts", {}).values() if breast.get("birads")]
        if any(birads.get("reason") != "the classifier has no thresholds yet" for birads in scored):
            rows.append({"id": study_id})
    if rows:
        connection.execute(sa.text("UPDATE studies SET recall_assessed = true WHERE id = :id"), rows)


def _fill_unsent(connection: sa.Connection) -> None:
    """Earlier formats did not keep whether a study was too old or was not asked for."""
    current_outputs = 'objects.study_id = studies.id AND objects."current" AND objects.kind IS NOT NULL'
    statement = f"""
        UPDATE studies SET unsent = CASE WHEN send THEN 'no peer had `send` for it'
                                         ELSE 'the study is past max_age_days, or sending was not asked for' END
        WHERE EXISTS (SELECT 1 FROM objects WHERE {current_outputs})
        AND NOT EXISTS (SELECT 1 FROM objects JOIN deliveries ON object_id = objects.id
                        WHERE {current_outputs} AND deliveries.state <> 'retrieved')"""
    connection.execute(sa.text(statement))
