"""A result that is compared with an earlier exam, and what becomes of it when that exam changes."""

from datetime import date, timedelta

import pytest

from node.admin import actions, erasure
from node.ledger import priors, schema, studies
from node.service import retention
from tests.node.acting import rows
from tests.node.clinic import ANNA, BETH, STUDY, mammogram

OLD, OLDER = "1.2.840.77", "1.2.840.66"
NONE_KNOWN = "no earlier exam of hers is known"


def earlier(woman=ANNA, uid=OLD, years=2, **attributes):
    day = f"{date.today() - timedelta(365 * years):%Y%m%d}"
    return mammogram(4 * years, woman, StudyInstanceUID=uid, StudyDate=day, ContentDate=day, **attributes)


def examine(clinic, image, area):
    clinic.results = {"bac_area_mm2": area}
    clinic.run(image)


def change(clinic, uid=STUDY):
    return clinic.detail(uid).findings.change


@pytest.fixture
def compared(clinic):
    examine(clinic, earlier(), 17.25)
    examine(clinic, mammogram(0), 80)
    return clinic


def test_a_result_is_compared_with_her_last_exam(compared):
    assert change(compared).earlier.study_instance_uid == OLD
    assert change(compared).area_mm2.value == 62.75
    assert change(compared, OLD).reason == NONE_KNOWN


def test_the_same_id_from_another_issuer_is_another_woman(clinic):
    examine(clinic, earlier(IssuerOfPatientID="ELSEWHERE"), 17.25)
    examine(clinic, mammogram(0, IssuerOfPatientID="HERE"), 80)
    assert change(clinic).reason == NONE_KNOWN


def test_a_result_waits_for_an_earlier_exam_that_is_queued_behind_it(clinic):
    clinic.run(mammogram(0), earlier())
    assert change(clinic).earlier.study_instance_uid == OLD
    assert clinic.runs == 2


def test_it_waits_no_longer_than_the_set_time(clinic, clock):
    clinic.send(mammogram(0), earlier())
    with clinic.site.ledger.write() as connection:
        studies.change(connection, studies.lock(connection, OLD), not_before=2e10)
    clinic.analyse()
    assert clinic.detail().state == "queued"
    clock(clinic.site.config.priors.wait_seconds)
    clinic.analyse()
    assert change(clinic).reason == "her last exam was not fetched and analysed in time"


UNDOINGS = {
    "withdrawn": lambda clinic: actions.withdraw(clinic.site, OLD, "admin"),
    "rejected": lambda clinic: clinic.reject(earlier()),
    "given to another woman": lambda clinic: clinic.send(earlier(BETH)),
    "moved to another study": lambda clinic: clinic.send(earlier(BETH, uid="1.2.99")),
}


@pytest.mark.parametrize("undoing", UNDOINGS)
def test_a_comparison_goes_with_the_earlier_result(compared, undoing):
    UNDOINGS[undoing](compared)
    detail = compared.detail()
    assert detail.findings is None
    assert "17.25" not in detail.model_dump_json(include={"revisions"})
    assert len(detail.to_remove) == 2
    compared.run()
    assert change(compared).earlier is None
    assert sum("rev 2" in each.SeriesDescription for each in compared.pacs.values()) == 2


def test_an_issuer_that_is_added_later_can_undo_a_comparison(clinic):
    examine(clinic, earlier(), 17.25)
    examine(clinic, mammogram(0, IssuerOfPatientID="HERE"), 80)
    assert change(clinic).earlier
    clinic.run(earlier(IssuerOfPatientID="ELSEWHERE"))
    assert change(clinic).reason == NONE_KNOWN


def test_an_earlier_exam_that_is_withdrawn_just_before_the_commit_is_not_quoted(clinic, clock, monkeypatch):
    examine(clinic, earlier(), 17.25)
    real = priors.to_compare

    def then_withdraw(connection, study):
        found = real(connection, study)
        actions.withdraw(clinic.site, OLD, "admin")
        return found

    monkeypatch.setattr(priors, "to_compare", then_withdraw)
    examine(clinic, mammogram(0), 80)
    clock(5)
    clinic.analyse()
    assert [each.findings.change.reason for each in clinic.detail().revisions] == [NONE_KNOWN]


def test_a_result_whose_images_are_gone_is_reissued_from_its_figures(compared, clock):
    clock(20 * 24 * 3600)
    retention.apply(compared.site)
    actions.withdraw(compared.site, OLD, "admin")
    compared.run()
    assert compared.runs == 2
    assert compared.detail().findings.bac_area_mm2 == 80
    assert change(compared).reason == NONE_KNOWN


def test_only_the_result_that_quotes_a_withdrawn_exam_is_made_anew(clinic):
    for image in (earlier(uid=OLDER, years=4), earlier(), mammogram(0)):
        examine(clinic, image, 20)
    actions.withdraw(clinic.site, OLDER, "admin")
    clinic.run()
    assert clinic.detail(OLD).revision == 2
    assert clinic.detail().revision == 1
    clinic.send(earlier(BETH))
    assert clinic.detail().findings is None, "it quotes revision 1, which was void already"


def test_erasing_the_woman_whose_exam_it_really_was_leaves_nothing_of_it(compared):
    site = compared.site
    quoting = [site.store.path(row.path) for row in rows(site, schema.objects, schema.objects.c.revision == 1)]
    compared.run(earlier(BETH))
    erasure.Request(site, BETH["PatientID"], None, None).carry_out("admin")
    assert [path for path in quoting if path.exists()] == []
    assert [name for name, table in schema.metadata.tables.items() if OLD in str(rows(site, table))] == []
    assert compared.detail().findings.bac_area_mm2 == 80
