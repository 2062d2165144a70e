"""What a new administrator runs when something is wrong."""

import json
import os
import signal
import subprocess

from sqlalchemy import select

from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node, storescu
from benchmarks.rig.processes import LOOPBACK, free_port, until
from benchmarks.rig.servers import Redis
from node.broker import Waker
from node.ledger.schema import deliveries, revisions, studies
from node.ledger.states import Queue
from tests.making import coded


def test_check_passes_on_a_healthy_node_and_then_explains_a_wrong_ae_title(node, study):
    until(lambda: not node.run("check").returncode, "the workers")
    storescu(node.port, study[:1], called="MAMMO", check=False)
    for command in (["check"], ["explain", "SIM00001"]):
        done = node.run(*command)
        assert done.returncode == 1
        assert "it called 'MAMMO', but this node's AE title is 'MAMMONODE'" in done.stdout + done.stderr


def test_check_explains_a_closed_port_a_dead_broker_and_a_misspelt_key(tmp_path):
    stopped = Node(
        tmp_path,
        [{"ae_title": "PACS", "host": LOOPBACK, "port": free_port()}],
        broker=f"redis://{LOOPBACK}:{free_port()}",
    )
    checks = {each["name"]: each for each in json.loads(stopped.run("check", "--json").stdout)}
    assert {name for name, each in checks.items() if not each["ok"]} == {"broker", "peer PACS"}
    assert "check that it is running" in checks["peer PACS"]["detail"]
    assert "bac-" in checks["models"]["detail"]
    stopped.config_path.write_text("port: 104\ndata_dri: x\n")
    for command, code in ((["check"], 1), ([], 2)):
        done = stopped.run(*command)
        assert done.returncode == code
        assert "line 2: data_dri: unknown key; did you mean data_dir?" in done.stdout + done.stderr


def test_explain_a_study_with_no_usable_view_and_the_other_commands(node, study, tmp_path):
    spot = coded("399162004", "SCT", "399055006")
    uid, paths = copy_study(
        study[:1], tmp_path, ViewCodeSequence=spot, AccessionNumber="SPOT1", PatientName="[red]A\x07"
    )
    node.send(paths)
    node.delivered(uid)
    explained = node.run("explain", "SPOT1").stdout
    assert all(text in explained for text in ("a spot compression view", "not a negative result", "[red]A?"))
    assert [each["state"] for each in json.loads(node.run("studies", "SPOT", "--json").stdout)] == ["failed"]
    assert "3 objects of revision 1 queued for PACS" in node.run("resend", "--since", "2020-01-01").stdout
    assert node.run("resend", "NOBODY").returncode == 1
    assert ",failed," in node.run("export").stdout
    assert json.loads(node.run("report", "--json").stdout)[0]["failures"] == 1
    assert len(json.loads(node.run("withdraw", uid, "--json").stdout)[0]["held"]) == 3
    assert {"resend", "exported", "withdrawn", "received"} <= {
        each["action"] for each in json.loads(node.run("audit", "--json").stdout)
    }
    assert "--reinstate" in node.run("reprocess", uid).stdout
    assert "No screening study has been scored" in node.run("thresholds", "--recall-rate", "10").stderr
    patient_id = node.study(uid).identity.patient_id
    unanswered = node.run("erase", patient_id)
    assert "for good" in unanswered.stderr
    assert node.study(uid)
    assert len(json.loads(node.run("erase", patient_id, "--yes", "--json").stdout)["held"]) == 3
    assert not node.study(uid)


def test_the_link_with_the_token_is_shown_on_a_terminal(tmp_path):
    node, (ours, theirs) = Node(tmp_path, workers={"local": False}), os.openpty()
    with subprocess.Popen(node.command, stderr=theirs) as process, os.fdopen(ours) as terminal:
        os.close(theirs)
        shown = next(line for line in terminal if "token=" in line)
        process.terminate()
        process.wait()
    assert node.site.console_link in shown


def test_two_sites_on_one_redis_database_have_their_own_queues(tmp_path):
    with Redis(tmp_path) as redis:
        for name in "ab":
            Waker(Node(tmp_path / name, broker=redis.url).site).wake(Queue.ANALYSE)
        queues = [key for key in redis.cli("keys", "*").split() if redis.cli("type", key).strip() == "list"]
    assert len(queues) == 2


def test_rules_keep_studies_out(study, tmp_path):
    with Node(tmp_path, exclude={"stations": ["biopsy*"], "procedures": ["*research*"]}) as node:
        for change, key in (
            ({"StationName": "BIOPSY2"}, "stations"),
            ({"StudyDescription": "MG Research"}, "procedures"),
        ):
            uid, paths = copy_study(study[:1], tmp_path / "in", **change)
            node.send(paths)
            assert node.settled(uid).state == "skipped"
            assert node.study(uid).note == f"kept out by exclude.{key}"
            assert node.study(uid).revision == 0


def test_backfill_survives_interruption_and_a_pushed_study_goes_first(node, pacs, study, tmp_path):
    for n in range(24):
        pacs.upload(copy_study(study[:1], tmp_path, PatientID=f"OLD{n}", StudyDate=f"2019010{1 + n % 3}")[1][0])
    old = select(studies).where(studies.c.patient_id.startswith("OLD"))
    command = ["backfill", "PACS", "--since", "2019-01-01", "--until", "2019-01-03", "--json"]
    with subprocess.Popen([*node.command, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
        until(lambda: len(node.rows(old)) >= 10, "some of the old studies")
        first.send_signal(signal.SIGKILL)

    with node.site.ledger.write() as connection:  # a backlog that is certain, however fast the worker is
        connection.execute(
            studies.update()
            .where(studies.c.state == "analysed", studies.c.priority == 1)
            .values(state="queued", reprocess=True)
        )
    uid, paths = copy_study(study[:1], tmp_path)
    node.send(paths)
    pushed = node.settled(uid, 1)
    made = select(revisions).where(revisions.c.created_at > pushed.completed_at).order_by(revisions.c.created_at)
    assert pushed.id in [row.study_id for row in node.rows(made)[:2]], (
        "only the study already in hand may end before it"
    )

    counts = json.loads(node.run(*command).stdout)
    assert sum(counts.values()) == 24
    assert counts["already here"] >= 9
    assert "failed" not in counts
    until(lambda: [row.state for row in node.rows(old)] == ["analysed"] * 24, "the backlog", 240)
    assert node.rows(select(deliveries).join(studies).where(studies.c.patient_id.startswith("OLD"))) == []
