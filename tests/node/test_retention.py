from dataclasses import replace

import pytest
from pydicom.uid import BreastTomosynthesisImageStorage

from node.admin import actions
from node.admin.errors import AdminError
from node.config import Config
from node.ledger import deliveries, schema
from node.ledger.records import Answer, Commitment, Outcome
from node.service import orphans, retention
from node.site import Site
from node.store import Store
from tests.making import header
from tests.node.acting import admit, analysed, claim_batch, only_study, receive, rows, settle

DAY = 24 * 3600


def kept(site):
    found = {row.kind or ("image" if row.usable else "volume"): row.path for row in rows(site, schema.objects)}
    assert {path for path in found.values() if path} == {
        str(path.relative_to(site.store.root)) for path in site.store.root.glob("objects/*/*")
    }
    return {name for name, path in found.items() if path}


@pytest.fixture
def exam(site):
    receive(site, header(SOPInstanceUID="1.9", SOPClassUID=BreastTomosynthesisImageStorage, NumberOfFrames=50))
    analysed(site)
    return site


def test_volumes_go_first_and_findings_stay(exam, clock):
    settle(exam, claim_batch(exam))
    for days, expected in ((1, 4), (2, 3), (10, 3), (2, 1)):
        clock(days * DAY)
        retention.apply(exam)
        assert len(kept(exam)) == expected
        assert ("volume" in kept(exam)) == (expected == 4)
    assert kept(exam) == {"measurement_sr"}
    assert len(rows(exam, schema.revisions)) == 1
    with pytest.raises(AdminError, match="Retention"):
        actions.reprocess(exam, only_study(exam).uid, "admin")
    assert receive(exam), "the same image is taken again once its file has gone"


def test_low_space_brings_it_forward_volumes_first(exam, monkeypatch):
    settle(exam, claim_batch(exam))
    for enough_at in (3, 1):
        monkeypatch.setattr(
            Store, "free_bytes", lambda _, enough_at=enough_at: 0 if len(kept(exam)) > enough_at else 10**12
        )
        retention.apply(exam)
        assert len(kept(exam)) == enough_at
        assert "volume" not in kept(exam)


@pytest.mark.parametrize("stage", ["undelivered", "refused", "awaiting commitment", "unanalysed"])
def test_what_is_not_done_is_never_removed(exam, clock, monkeypatch, stage):
    if stage == "refused":
        for _ in range(deliveries.MAX_REFUSALS):
            settle(exam, claim_batch(exam), Outcome(Answer.REFUSED, "no"))
            clock(DAY)
    elif stage != "undelivered":
        settle(exam, claim_batch(exam), commitment=Commitment("1.2.3", 60) if stage == "awaiting commitment" else None)
    if stage == "unanalysed":
        actions.reprocess(exam, only_study(exam).uid, "admin")
    monkeypatch.setattr(Store, "free_bytes", lambda _: 0)
    clock(999 * DAY)
    retention.apply(exam)
    assert len(kept(exam)) == 4


def test_a_summary_that_was_never_sent_is_removed_too(site, clock):
    analysed(site, header(StudyDate="20200101"))
    clock(15 * DAY)
    retention.apply(site)
    assert kept(site) == {"measurement_sr"}
    assert "retention has removed 1 other." in actions.resend(site, only_study(site).uid, "admin")


def sweep_orphans(site):
    sweeper = orphans.Sweeper(site)
    for _ in range(2):
        sweeper.sweep()


def test_files_that_a_crash_left_are_removed_once_they_are_old(exam, clock):
    (exam.store.root / "incoming/old-host").mkdir(parents=True)
    (exam.store.root / "incoming/old-host/half").touch()
    left = [exam.store.write(b"orphan"), "incoming/old-host/half"]
    sweep_orphans(exam)
    assert all(map(exam.store.has, left))
    clock(3 * DAY)
    sweep_orphans(exam)
    assert not any(map(exam.store.has, left))
    assert len(kept(exam)) == 4


def test_a_file_that_enters_the_ledger_between_two_rounds_is_no_orphan(site, clock):
    sweep_orphans(site)
    file, sweeper = site.store.write_output(header(), b"image"), orphans.Sweeper(site)
    clock(3 * DAY)
    sweeper.sweep()
    admit(site, file)
    sweeper.sweep()
    assert site.store.has(file.path)


@pytest.mark.parametrize("marked", [False, True])
def test_the_files_of_another_ledger_are_no_orphans(exam, clock, tmp_path, marked):
    if marked:
        sweep_orphans(exam)
    clock(3 * DAY)
    sweep_orphans(replace(exam, ledger=Site.open(Config(data_dir=tmp_path / "other")).ledger))
    assert len(kept(exam)) == 4
