from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from mammography.findings import Model
from mammography.images.selection import POSITIONS
from node.config import StudyPolicy
from node.ledger import deliveries, intake, leases, roster, schema, studies
from node.ledger.database import SCHEMA_VERSION, Ledger, LedgerError
from node.ledger.records import Answer, Outcome
from node.ledger.states import Move, Queue
from node.ledger.upgrading import MIGRATIONS
from tests.making import header
from tests.node.acting import analysed, claim, claim_batch, commit, delivery_states, only_study, receive, rows, settle


def sweep(site):
    with site.ledger.write() as connection:
        leases.sweep(connection)


def test_the_migrations_build_the_schema(site):
    with site.ledger.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == SCHEMA_VERSION


def test_a_ledger_from_a_newer_release_is_left_alone(site):
    with site.ledger.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(LedgerError, match="newer release"):
        Ledger(site.config)


def test_a_move_that_is_not_in_the_table_is_refused(site):
    receive(site)
    with pytest.raises(studies.MoveError), site.ledger.write() as connection:
        studies.move(connection, only_study(site), Move.SUCCEED)


def test_the_same_content_changes_nothing_and_the_latest_version_counts(site):
    analysed(site)
    before = only_study(site)
    assert not receive(site)
    assert only_study(site) == before
    receive(site, digest="b")
    receive(site, digest="a")
    assert [(row.digest, row.current) for row in rows(site, schema.objects) if not row.kind] == [
        ("a", False),
        ("b", False),
        ("a", True),
    ]


def test_an_image_that_moves_to_another_study_reopens_both(site):
    analysed(site)
    receive(site, header(StudyInstanceUID="1.2.3"), digest="b")
    jobs = {job.study.uid: len(job.objects) for job in (claim(site), claim(site))}
    assert jobs == {header().study_instance_uid: 0, "1.2.3": 1}


def test_four_views_and_a_release_shorten_the_wait(site, clock):
    policy = StudyPolicy()
    for position in POSITIONS[:3]:
        receive(site, header(*position), policy=policy)
    clock(299)
    assert claim(site) is None
    receive(site, header(*POSITIONS[3]), policy=policy, release=False)
    clock(100)
    assert claim(site) is None
    with site.ledger.write() as connection:
        intake.sender_released(connection, only_study(site).uid, policy, still_busy=False)
    clock(58)
    assert claim(site) is None
    clock(3)
    assert len(claim(site).objects) == 4


def test_a_new_image_takes_the_lease_away(site):
    receive(site)
    job = claim(site)
    receive(site, header("R"))
    with pytest.raises(leases.LeaseLostError):
        commit(site, job)
    assert rows(site, schema.revisions) == []
    assert len(claim(site).objects) == 2


def test_a_stalled_worker_cannot_commit(site, clock):
    receive(site)
    stalled = claim(site)
    clock(leases.LEASE_SECONDS + 1)
    sweep(site)
    clock(10)
    other = claim(site, "other")
    with pytest.raises(leases.LeaseLostError):
        commit(site, stalled)
    commit(site, other)
    assert [each.worker for each in rows(site, schema.revisions)] == ["other"]


def test_a_heartbeat_keeps_the_lease(site, clock):
    receive(site)
    job = claim(site)
    for _ in range(5):
        clock(leases.LEASE_SECONDS - 1)
        with site.ledger.write() as connection:
            leases.renew(connection, job.lease)
        sweep(site)
    commit(site, job)
    assert only_study(site).state == "analysed"


def test_each_study_goes_to_one_of_many_workers(site):
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda n: receive(site, header(StudyInstanceUID=f"1.{n // 2}", SOPInstanceUID=f"2.{n}")), range(24)
            )
        )
        with site.ledger.write() as connection:
            intake.queue_complete(connection)
        jobs = list(pool.map(lambda n: claim(site, str(n)), range(40)))
    assert sorted(job.study.uid for job in jobs if job) == sorted(f"1.{n}" for n in range(12))


def test_a_new_revision_cancels_what_is_undelivered(site):
    analysed(site)
    batch = claim_batch(site)
    analysed(site, header("R"))
    with site.ledger.read() as connection:
        assert not deliveries.still_wanted(connection, batch, batch.items[0])
    settle(site, batch)
    assert delivery_states(site) == ["sent"] * 2 + ["pending"] * 2, "they arrived all the same"


def test_an_old_study_is_analysed_but_sent_only_on_request(site):
    analysed(site, header(StudyDate="20200101"))
    assert only_study(site).state == "analysed"
    assert delivery_states(site) == []
    with site.ledger.write() as connection:
        deliveries.queue(connection, only_study(site), site.config.destinations)
    analysed(site, header("R", StudyDate="20200101"))
    assert delivery_states(site)[2:] == ["pending"] * 2, "a correction follows what was sent"


def test_an_outage_is_retried_for_ever_but_a_refusal_is_not(site, clock):
    analysed(site)
    for attempt in range(12):
        settle(site, claim_batch(site), Outcome(Answer.LATER, "no answer"))
        assert claim_batch(site) is None
        clock(60 if attempt else 10)
    for _ in range(deliveries.MAX_REFUSALS):
        settle(site, claim_batch(site), Outcome(Answer.REFUSED, "refused"))
        clock(max(deliveries.REFUSAL_WAITS))
    assert claim_batch(site) is None
    assert delivery_states(site) == ["failed"] * 2


def test_a_worker_with_other_models_is_noticed(site, caplog):

    for name in "ab":
        with site.ledger.write() as connection:
            roster.join(
                connection,
                name,
                [Queue.ANALYSE],
                "CPU",
                [Model(task="bac", name="m", version=name, sha256=name)],
            )
        assert ("different models" in caplog.text) == (name == "b")
