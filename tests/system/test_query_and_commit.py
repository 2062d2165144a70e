"""DCMTK and Orthanc query, retrieve and commit, with and without TLS."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from pydicom import dcmread
from sqlalchemy import select

from benchmarks.rig.certificates import authority
from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node, dcmtk, storescu
from benchmarks.rig.processes import LOOPBACK, Process, free_port
from benchmarks.rig.servers import Orthanc
from node.ledger.schema import deliveries, events


@pytest.fixture(scope="module", params=["plain", "tls"])
def world(request, tmp_path_factory, study):
    folder, tls = tmp_path_factory.mktemp(request.param), request.param == "tls"
    authority(folder, "node", "peer")
    secured = {
        "DicomTlsEnabled": True,
        "DicomTlsCertificate": str(folder / "peer.pem"),
        "DicomTlsPrivateKey": str(folder / "peer.key"),
        "DicomTlsTrustedCertificates": str(folder / "ca.pem"),
        "DicomTlsRemoteCertificateRequired": True,
    }
    viewer = {"ae_title": "VIEWER", "host": LOOPBACK, "port": free_port(), "allow": ["query"], "tls": tls}
    own = {"certificate": "node.pem", "key": "node.key", "ca": "ca.pem", "port": free_port()}
    with (
        Orthanc(folder, **secured if tls else {}) as pacs,
        Node(folder, [pacs.peer(commit=True, tls=tls), viewer], tls=own) as node,
    ):
        port = own["port"] if tls else node.port
        pacs.know(port, UseDicomTls=tls)
        uid, paths = copy_study(
            study[:2], folder / "in", PatientName="Müller^Zoë", PatientID="Q1", SpecificCharacterSet="ISO_IR 100"
        )
        dcmtk("dcmcjpeg", "+e1", paths[0], paths[0])
        node.send(paths)
        node.delivered(uid)
        security = ["+tls", folder / "peer.key", folder / "peer.pem", "+cf", folder / "ca.pem"] if tls else []
        yield SimpleNamespace(**locals())
    assert not any(word in node.log for word in ("Traceback", "Q1", "ller"))


def ask(world, program, out, *options, calling="VIEWER", check=True, **keys):
    out.mkdir(exist_ok=True)
    asked = [part for key, value in keys.items() for part in ("-k", f"{key}={value}")]
    port = world.port
    done = dcmtk(
        program,
        "-v",
        "-aet",
        calling,
        "-aec",
        "MAMMONODE",
        "-od",
        out,
        *world.security,
        *options,
        *asked,
        LOOPBACK,
        port,
        check=check,
    )
    return done.stdout + done.stderr, [dcmread(path, force=True) for path in sorted(out.iterdir())]


# These two programs of DCMTK have no TLS; Orthanc retrieves over it.
WITHOUT_TLS = pytest.mark.parametrize("world", ["plain"], indirect=True)
ALL = Counter(MG=2, SEG=2, SR=2, OT=1, PR=1)


def test_orthanc_commits_to_every_output(world):
    assert Counter(row.state for row in world.node.rows(select(deliveries))) == {"committed": 5}


def test_findscu_at_every_level(world, tmp_path):
    _, (patient,) = ask(
        world, "findscu", tmp_path / "p", "-X", "-P", QueryRetrieveLevel="PATIENT", PatientName="m?ller*", PatientID=""
    )
    assert patient.PatientName == "Müller^Zoë"
    assert patient.PatientID == "Q1"
    keys = {"StudyDate": "20200101-", "ModalitiesInStudy": "", "NumberOfStudyRelatedInstances": "", "PatientWeight": ""}
    said, (found,) = ask(world, "findscu", tmp_path / "s", "-X", "-S", QueryRetrieveLevel="STUDY", **keys)
    assert found.StudyInstanceUID == world.uid
    assert set(found.ModalitiesInStudy) == set(ALL)
    assert found.NumberOfStudyRelatedInstances == 8
    assert "UnsupportedOptionalKeys" in said
    _, series = ask(
        world,
        "findscu",
        tmp_path / "r",
        "-X",
        "-S",
        QueryRetrieveLevel="SERIES",
        StudyInstanceUID=world.uid,
        Modality="SR",
    )
    uids = "\\".join(each.SeriesInstanceUID for each in series)
    _, images = ask(
        world,
        "findscu",
        tmp_path / "i",
        "-X",
        "-S",
        QueryRetrieveLevel="IMAGE",
        StudyInstanceUID=world.uid,
        SeriesInstanceUID=uids,
    )
    assert len(series) == len(images) == 2


@WITHOUT_TLS
def test_getscu_gets_results_and_decompressed_images(world, tmp_path, study):
    _, got = ask(world, "getscu", tmp_path, "-S", QueryRetrieveLevel="STUDY", StudyInstanceUID=world.uid)
    assert Counter(each.Modality for each in got) == ALL
    (image,) = (each for each in got if each.SOPInstanceUID == dcmread(world.paths[0]).SOPInstanceUID)
    assert np.array_equal(image.pixel_array, dcmread(study[0]).pixel_array)
    assert world.node.rows(select(events).where(events.c.action == "retrieved", events.c.actor == f"VIEWER@{LOOPBACK}"))


@WITHOUT_TLS
def test_movescu_moves_to_listed_peers_only(world, tmp_path):
    keys = {"QueryRetrieveLevel": "PATIENT", "PatientID": "Q1"}
    _, got = ask(world, "movescu", tmp_path / "a", "-P", "+xa", "+P", world.viewer["port"], **keys)
    assert Counter(each.Modality for each in got) == ALL
    assert sum(each.file_meta.TransferSyntaxUID.is_compressed for each in got) == 1
    said, got = ask(
        world, "movescu", tmp_path / "b", "-P", "-aem", "ELSEWHERE", "+P", world.viewer["port"], check=False, **keys
    )
    assert "MoveDestinationUnknown" in said
    assert got == []


def test_orthanc_queries_and_retrieves(world, tmp_path):
    pacs = world.pacs
    for each in pacs.find("Study"):
        pacs.http.delete(f"/studies/{each['ID']}")
    query = pacs.post("/modalities/node/query", {"Level": "Study", "Query": {"PatientID": "Q1"}})
    pacs.post(f"{query['Path']}/retrieve", {"TargetAet": "PACS"})
    assert Counter(each.Modality for each in pacs.instances(world.uid)) == ALL

    with Process(
        ["/usr/bin/storescp", "+xa", "-od", tmp_path, *world.security, world.viewer["port"]],
        world.folder / "scp.log",
        world.viewer["port"],
    ):
        pacs.post(f"{query['Path']}/retrieve", {"TargetAet": "VIEWER"})
    assert len(list(tmp_path.iterdir())) == 8


@pytest.mark.parametrize("calling", ["STRANGER", "MODALITY"])
def test_peers_without_query_get_nothing(world, tmp_path, calling):
    said, got = ask(world, "findscu", tmp_path, "-X", "-S", calling=calling, check=False, QueryRetrieveLevel="STUDY")
    assert got == []
    assert "Rejected" in said or "No Acceptable" in said


def test_a_peer_that_may_only_query_cannot_store(world):
    sent = dcmtk(
        "storescu",
        "-aet",
        "VIEWER",
        "-aec",
        "MAMMONODE",
        *world.security,
        LOOPBACK,
        world.port,
        world.paths[1],
        check=False,
    )
    assert sent.returncode
    assert world.node.study(world.uid).revision == 1


def test_tls_needs_a_certificate_from_the_sites_authority(world, tmp_path):
    authority(tmp_path, "peer")
    port, trust = world.own["port"], ["+cf", world.folder / "ca.pem"]
    for options in (["+tla", *trust], ["+tls", tmp_path / "peer.key", tmp_path / "peer.pem", *trust], []):
        assert storescu(port, world.paths[1:], *options, check=False).returncode
    storescu(port, world.paths[1:], "+tls", world.folder / "peer.key", world.folder / "peer.pem", *trust)
    plain = dcmtk("echoscu", "-aet", "VIEWER", "-aec", "MAMMONODE", LOOPBACK, world.node.port, check=False)
    assert bool(plain.returncode) == world.tls
