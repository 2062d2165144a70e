"""From DCMTK's storescu, through the node and its workers, to a real Orthanc."""

import signal
from collections import Counter
from pathlib import Path

import pytest
from pydicom import dcmread
from pynetdicom.dsutils import split_dataset
from sqlalchemy import select

from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node, dcmtk
from benchmarks.rig.processes import LOOPBACK, until
from benchmarks.rig.servers import Orthanc, Redis
from node.ledger.schema import deliveries, objects
from tests.making import as_ct, blank, edited, rejection_note, saved, with_half_its_pixels


def outputs_in(pacs, uid):
    return [each for each in pacs.instances(uid) if each.Manufacturer == "mammonode"]


def real_studies_come_back(node, pacs, data):
    for name in ("four-view", "with-bac", "ge-essential"):
        paths = sorted((data / "dicom" / name).glob("*.dcm"))
        uid = dcmread(paths[0]).StudyInstanceUID
        for path in paths:
            pacs.upload(path)
        node.send(paths)
        findings = node.delivered(uid)
        (filed,) = pacs.find("Study", StudyInstanceUID=uid)  # Orthanc would split it if the patient differed
        segs = sum(bool(image.bac_area_mm2) for image in findings.images)
        assert Counter(each.Modality for each in pacs.instances(uid)) == Counter(MG=len(paths), SR=2, OT=1, SEG=segs)
        assert len(findings.used) == len(paths)
        assert len(filed["Series"]) > 3
        assert name != "with-bac" or (findings.bac, segs) == ("present", 2)
    assert "with no wake" not in node.log


def test_real_studies_on_the_embedded_broker(node, pacs, data):
    real_studies_come_back(node, pacs, data)
    for expected in (f"{LOOPBACK}:{node.port}", f"PACS at {LOOPBACK}:{pacs.dicom_port}", "analyse on", "delivered: "):
        assert expected in node.log


def test_real_studies_on_redis(data, tmp_path):
    with Redis(tmp_path) as redis, Orthanc(tmp_path) as pacs, Node(tmp_path, [pacs.peer()], broker=redis.url) as node:
        real_studies_come_back(node, pacs, data)
        assert "cmdstat_lpush" in redis.cli("info", "commandstats")


def test_bad_input_gets_its_reason_and_the_next_study_goes_through(node, pacs, study, tmp_path):
    for spoil, reason in ((with_half_its_pixels, "cut off"), (blank, "blank")):
        uid, (path,) = copy_study(study[:1], tmp_path)
        node.send([spoil(path, path)])
        findings = node.delivered(uid)
        assert findings.bac is None
        assert findings.recall is None
        assert node.study(uid).state == "failed"
        assert reason in findings.images[0].reason
        (summary,) = (each for each in outputs_in(pacs, uid) if each.Modality == "OT")
        assert reason in summary.ImageComments
        assert "not a negative result" in summary.ImageComments

    uid, (path,) = copy_study(study[:1], tmp_path)
    node.send([as_ct(path, path)])
    assert "not a mammogram: CT" in node.delivered(uid).images[0].reason
    assert node.study(uid).state == "skipped"
    assert pacs.instances(uid) == []

    uid, paths = copy_study(study, tmp_path)
    node.send(paths)
    assert node.delivered(uid).bac == "present"


def test_objects_are_kept_byte_for_byte_and_private(node, study, tmp_path):
    uid, (path,) = copy_study(
        study[:1], tmp_path, PatientName="Secret^Name", PatientID="SECRETID", AccessionNumber="SECRETACC"
    )
    node.send([path])
    node.delivered(uid)
    (row,) = node.rows(select(objects).where(objects.c.sop_instance_uid == dcmread(path).SOPInstanceUID))
    kept = node.site.store.path(row.path)
    assert kept.read_bytes()[split_dataset(kept)[1] :] == path.read_bytes()[split_dataset(path)[1] :]
    files = list(node.site.config.data_dir.rglob("*"))
    assert [each for each in files if each.is_file() and each.stat().st_mode & 0o077] == []
    assert not any(secret in f"{node.log} {files}".upper() for secret in ("SECRET", "19550101"))


def test_revisions_follow_what_matters(node, pacs, study, tmp_path):
    uid, paths = copy_study(study, tmp_path, PatientName="Wrong^Name")
    node.send(paths[:2])
    assert node.delivered(uid).unmeasured_breasts == ["R"]
    first = {each.SOPInstanceUID for each in outputs_in(pacs, uid)}

    node.send(
        [*paths[:2], as_ct(edited(paths[0], tmp_path / "ct.dcm", SOPInstanceUID=f"{uid[:60]}.1"), tmp_path / "ct.dcm")]
    )
    pacs.post("/modalities/node/store", [each["ID"] for each in pacs.find("Instance", StudyInstanceUID=uid)])
    assert node.settled(uid).revision == 1
    assert node.log.count("ignored the node's own output") == len(first)

    node.send(paths[2:])
    assert node.delivered(uid, 2).unmeasured_breasts == []
    second = [each for each in outputs_in(pacs, uid) if each.SOPInstanceUID not in first]
    assert all("rev 2" in each.SeriesDescription for each in second)
    for report in (each for each in second if each.Modality == "SR"):
        assert (
            report.PredecessorDocumentsSequence[0]
            .ReferencedSeriesSequence[0]
            .ReferencedSOPSequence[0]
            .ReferencedSOPInstanceUID
            in first
        )

    sides = {"L": "R", "R": "L"}
    node.send([edited(path, path, PatientName="Right^Name", ImageLaterality=sides[path.name[0]]) for path in paths])
    corrected = node.delivered(uid, 3)
    assert {image.sop_instance_uid: image.laterality for image in corrected.used}[
        dcmread(paths[0]).SOPInstanceUID
    ] == "R"
    assert {str(each.PatientName) for each in outputs_in(pacs, uid) if "rev 3" in each.SeriesDescription} == {
        "Right^Name"
    }

    node.send([saved(rejection_note(dcmread(paths[0])), tmp_path / "note.dcm")])
    assert [image.reason for image in node.delivered(uid, 4).images if image.label == "R-CC"] == [
        "withdrawn by a rejection note"
    ]


def test_images_that_move_to_another_study_and_back_take_their_result_along(node, study, tmp_path):
    uid, (path,) = copy_study(study[:1], tmp_path)
    node.send([path])
    node.delivered(uid)
    node.send([edited(path, tmp_path / "moved.dcm", StudyInstanceUID="1.2.3.99")])
    assert node.delivered("1.2.3.99").bac == "present"
    assert node.settled(uid).state == "skipped"
    assert node.rows(select(objects).where(objects.c.study_id == node.study(uid).id, objects.c.current)) == []
    node.send([path])
    assert node.delivered(uid, 2).bac == "present"


def test_a_study_of_two_patients_is_held_until_it_is_corrected(node, pacs, study, tmp_path):
    uid, paths = copy_study(study[:2], tmp_path)
    node.send([paths[0], edited(paths[1], tmp_path / "other.dcm", PatientID="OTHER")])
    assert node.settled(uid).state == "held"
    assert pacs.instances(uid) == []
    node.send(paths[1:])
    assert len(node.delivered(uid).used) == 2


def test_delivery_waits_for_the_pacs_and_sends_the_bytes_that_were_made(node, pacs, study, tmp_path):
    uid, paths = copy_study(study[:1], tmp_path)
    pacs.stop()
    node.send(paths)
    mine = deliveries.c.study_id == node.settled(uid, 1).id
    until(
        lambda: node.rows(select(deliveries).where(mine, deliveries.c.note.contains("no DICOM answer"))), "a failed try"
    )
    pacs.start()
    node.delivered(uid)
    made = {
        row.sop_instance_uid: dcmread(node.site.store.path(row.path))
        for row in node.rows(select(objects).join(deliveries).where(mine))
    }
    arrived = {each.SOPInstanceUID: each for each in pacs.instances(uid)}
    (summary,) = (each for each in arrived.values() if each.Modality == "OT")
    assert (summary.pixel_array == made[summary.SOPInstanceUID].pixel_array).all()
    del summary.PixelData, made[summary.SOPInstanceUID].PixelData  # as Orthanc accepts it compressed
    assert arrived == made


@pytest.mark.parametrize(
    ("calling", "called", "why"),
    [("STRANGER", "MAMMONODE", "no entry under `peers`"), ("MODALITY", "OTHER", "it called 'OTHER'")],
)
def test_the_unlisted_are_refused(node, calling, called, why):
    assert dcmtk("echoscu", "-aet", calling, "-aec", called, LOOPBACK, node.port, check=False).returncode
    assert why in node.log
    dcmtk("echoscu", "-aet", "MODALITY", "-aec", "MAMMONODE", LOOPBACK, node.port)


def test_a_second_node_on_the_same_data_is_refused(node):
    second = node.run()
    assert second.returncode == 2
    assert "Another node is using" in second.stderr


def alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_node_and_no_study_is_lost(study, tmp_path, number):
    with Node(tmp_path) as node:
        pids = until(
            lambda: len(found := node.worker_pids("analyse") + node.worker_pids("deliver")) == 2 and found, "workers"
        )
        uid, paths = copy_study(study, tmp_path)
        node.send(paths)
        assert node.stop(number) == (-number if number == signal.SIGKILL else 0)
        until(lambda: not any(map(alive, pids)), "the workers to end", 10)
        if number == signal.SIGKILL:
            (tmp_path / "data/broker/ready/0_x.analyse.msg").touch()  # what a crash can leave
            node.start()
            assert len(node.delivered(uid).used) == 4
    assert "Traceback" not in node.log
