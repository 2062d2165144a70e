"""The migration that gives old studies what the worklist filters by."""

from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from mammography.findings import Birads, BreastFinding
from node.ledger import schema
from node.ledger.upgrading import MIGRATIONS
from tests.making import header
from tests.node.acting import analysed, claim, commit, receive, rows


def test_old_studies_get_the_values_that_new_ones_have(site):
    scored = {"L": BreastFinding(birads=Birads(probabilities=(0.1, 0.9, 0), category=1, threshold=0.5))}
    analysed(site, header(StudyInstanceUID="1.1", SOPInstanceUID="2.1", PatientName="Müller^Anna"), breasts=scored)
    analysed(site, header(StudyInstanceUID="1.2", SOPInstanceUID="2.2", PatientID="FORMER", StudyDate="20200101"))
    receive(site, header(StudyInstanceUID="1.2", SOPInstanceUID="2.2", StudyDate="20200101", PatientID="P2"), "b")
    commit(site, claim(site))
    before = rows(site, schema.studies)
    scripts = ScriptDirectory(str(MIGRATIONS)).walk_revisions()
    migration = next(each for each in scripts if each.path.endswith("what_the_worklist_filters_by.py"))
    with site.ledger.write() as connection, Operations.context(MigrationContext.configure(connection)) as operations:
        for name in ("recall_assessed", "unsent", "search_keys"):
            operations.drop_column("studies", name)
        migration.module.upgrade()
    after = rows(site, schema.studies)
    assert [each.search_keys for each in after] == [each.search_keys for each in before]
    assert [each.recall_assessed for each in after] == [True, False]
    assert ["max_age_days" in each.unsent for each in after] == [False, True]
