from datetime import date

import pytest

from mammography.findings import Birads, BreastFinding, Model
from mammography.thresholds import DeviceThreshold
from node import printing
from node.admin import actions, cohort, study, thresholds, worklist
from node.admin.errors import AdminError
from node.config import load_config
from node.ledger import deliveries, schema, studies
from node.ledger.records import Commitment
from tests.making import header
from tests.node.acting import analysed, claim, claim_batch, commit, delivery_states, only_study, rows, settle


def exam(n, **attributes):
    return header(StudyInstanceUID=f"1.{n}", SOPInstanceUID=f"2.{n}", **attributes)


def scored(score, category=None):
    return {"L": BreastFinding(birads=Birads(probabilities=(score, 1 - score, 0), category=category, threshold=0.5))}


def listed(site, **wanted):
    with site.ledger.read() as connection:
        found = worklist.worklist(connection, worklist.Filter(**wanted))
    return "".join(each.study_instance_uid[-1] for each in found.studies) + "+" * found.more


def test_the_worklist_searches_filters_and_pages(site):
    analysed(site, exam(0, PatientName="Müller^Anna", AccessionNumber="ACC7"), bac="present")
    settle(site, claim_batch(site))
    analysed(site, exam(1, PatientName="100%^Sure"), recall=True)
    analysed(site, exam(2, PatientID="P42"))
    assert [listed(site), listed(site, limit=2), listed(site, limit=2, offset=2)] == ["210", "21+", "0"]
    assert [listed(site, search=text) for text in ("anna MÜL", "Müller, Anna", "ACC", "P4", "%", "1.1", "^")] == [
        "0",
        "0",
        "0",
        "2",
        "1",
        "1",
        "210",
    ]
    assert [
        listed(site, bac="present"),
        listed(site, recall=True),
        listed(site, undelivered=True),
        listed(site, state="held"),
    ] == ["0", "1", "21", ""]


def test_earlier_results_are_the_same_womans_only(site):
    others = [{"IssuerOfPatientID": "other"}, {"PatientBirthDate": "19600101"}, {"PatientID": "other"}]
    for n, attributes in enumerate([{}, *others]):
        analysed(site, exam(n, StudyDate="20200101", **attributes))
    analysed(site, exam(4, StudyDate="20210101"))
    analysed(site, exam(5, StudyDate="20220101", IssuerOfPatientID="here"))
    with site.ledger.read() as connection:
        earlier = study.detail(connection, studies.by_uid(connection, "1.5")).earlier
    assert [each.study_instance_uid for each in earlier] == ["1.4", "1.0"]


def test_reprocess_sends_only_when_asked_and_withdraw_stops_delivery(site):
    analysed(site, exam(0))
    settle(site, claim_batch(site))
    for send, deliveries_made in ((False, 2), (True, 4)):
        actions.reprocess(site, "1.0", "admin", send=send)
        commit(site, claim(site))
        assert len(delivery_states(site)) == deliveries_made
    assert "PACS already holds 2 objects" in actions.withdraw(site, "1.0", "admin")
    assert delivery_states(site)[2:] == ["cancelled"] * 2
    assert only_study(site).revision == 3
    with pytest.raises(AdminError, match="withdrawn"):
        actions.resend(site, "1.0", "admin")
    assert [each.action for each in rows(site, schema.events, schema.events.c.actor == "admin")] == [
        "reprocess",
        "reprocess",
        "withdrawn",
    ]


def test_a_missing_commitment_report_is_not_waited_for_for_ever(site, clock):
    analysed(site)
    for _ in range(deliveries.MAX_REFUSALS):
        settle(site, claim_batch(site), commitment=Commitment("1.2.3", 900))
        clock(901)
        assert claim_batch(site) is None
        clock(max(deliveries.REFUSAL_WAITS))
    assert delivery_states(site) == ["failed"] * 2
    uids = [row.sop_instance_uid for row in rows(site, schema.objects) if row.kind]
    with site.ledger.write() as connection:
        assert not deliveries.take_commitment(connection, "IMPOSTOR", "1.2.3", dict.fromkeys(uids))
        assert deliveries.take_commitment(connection, "PACS", "1.2.3", {uids[0]: None})
    assert delivery_states(site) == ["committed", "failed"]


def test_thresholds_count_each_screened_woman_once_and_refuse_too_few(site, monkeypatch, capsys, tmp_path):
    def add(n, score, sha256="0123456789ab" * 4, **attributes):
        named = {"PatientID": f"P{n}", "DeviceSerialNumber": "007", "StudyDate": "20260101"} | attributes
        model = Model(task="birads", name="m", version="1", sha256=sha256)
        analysed(site, exam(n, **named), breasts=scored(score), recall=score > 0.25 or None, models=[model])

    monkeypatch.setattr(thresholds, "LEAST_STUDIES", 10)
    add(20, 0.99, sha256="f" * 64)
    add(21, 0.99, PatientID="P0", StudyDate="20240101")
    add(22, 0.99, StudyDescription="DIAGNOSTIC")
    add(23, 0.99)
    actions.withdraw(site, "1.23", "admin")
    add(24, 0.5, DeviceSerialNumber="", StationName="ROOM2")
    for n in range(10):
        add(n, n / 20)
    enough, few = thresholds.propose(site, 0.2)
    assert enough.women == 10
    assert enough.today.rate == 0.4
    expected = {"count": 2, "total": 10, "rate": 0.2, "low": 0.0567, "high": 0.5098}
    assert enough.proposed.model_dump() == pytest.approx(expected, abs=1e-4)
    assert few.device == "ROOM2"
    assert few.refusal == "it has 1 of the 10 women needed"
    printing.proposals([enough, few])
    pasted = next(part for part in capsys.readouterr().out.split("\n\n") if part.startswith("birads:"))
    (tmp_path / "config.yaml").write_text(pasted)
    expected = DeviceThreshold(device="007", model="0123456789ab", upper=0.35)
    assert load_config(tmp_path / "config.yaml").birads.thresholds == [expected]


def test_a_month_by_device(site, clock):
    analysed(site, exam(0, StationName="ROOM1"), bac="present", recall=True, breasts=scored(0.9, 0))
    clock(30)
    settle(site, claim_batch(site))
    analysed(site, exam(1, StationName="ROOM1"), breasts=scored(0.1))
    analysed(site, exam(2, StationName="ROOM1"), bac=None, failure="blank")
    analysed(site, exam(3, StationName="ROOM2"))
    with site.ledger.read() as connection:
        first, second = cohort.month_report(connection, date.today())
        assert cohort.month_report(connection, date(2001, 12, 1)) == []
    assert first.device == "ROOM1"
    assert first.studies == 3
    assert first.failures == 1
    assert first.bac_rate == 0.5
    assert first.recall_rate == 0.5
    assert first.median_turnaround_seconds == pytest.approx(30, abs=10)
    assert second.median_turnaround_seconds is None
