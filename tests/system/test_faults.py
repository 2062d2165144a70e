import os
import signal

import pytest

from benchmarks import faults
from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import until
from node.ledger import analyses
from node.ledger.schema import studies


@pytest.mark.parametrize("several", [False, True], ids=["embedded", "two receivers and two workers"])
def test_a_short_fault_run(tmp_path, several):
    result = faults.run(tmp_path, count=16, senders=8, rounds=1, several=several)
    assert result["problems"] == []
    assert result["acknowledged"] >= 16


def test_a_study_that_kills_its_worker_fails_with_a_report_and_blocks_nothing(node, pacs, study, tmp_path):
    uid, paths = copy_study(study, tmp_path / "a")
    (pid,) = until(lambda: node.worker_pids("analyse"), "the worker")
    os.kill(pid, signal.SIGSTOP)
    node.send(paths)
    until(lambda: node.study(uid).state == "queued", "the study to complete")
    with node.site.ledger.write() as connection:  # so that one more death is the last
        connection.execute(studies.update().values(attempts=analyses.MAX_ATTEMPTS - 1))
        analyses.claim(connection, f"{os.uname().nodename}:{pid}")
    os.kill(pid, signal.SIGKILL)
    assert "attempts failed" in node.delivered(uid).failure
    assert sorted(each.Modality for each in pacs.instances(uid)) == ["OT", "SR", "SR"]
    node.send(copy_study(study[:1], tmp_path / "b")[1])

    assert node.run("reprocess", uid, "--send").returncode == 0
    assert node.delivered(uid, 2).bac == "present"


def test_a_hung_worker_is_replaced(study, tmp_path):
    uid, paths = copy_study(study[:1], tmp_path / "in")
    with Node(tmp_path, limits={"job_seconds": 4, "min_free_mb": 10}) as node:
        node.send(paths)
        (stored,) = tmp_path.glob("data/objects/*/*.dcm")
        stored.unlink()
        os.mkfifo(stored)  # reading it blocks for ever
        until(lambda: "past limits.job_seconds" in node.log, "the worker to give up")
        paths[0].replace(stored)
        assert node.delivered(uid).bac
