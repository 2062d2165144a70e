"""A real study, through a real node, to an HL7 receiver and a FHIR server."""

import signal

import pytest

from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import until
from benchmarks.rig.ris import Ris
from node.admin.checks import echo_peer
from tests.mammography.messages.samples import AWKWARD_NAME, observed, validated
from tests.system.ehr import Ehr


def test_a_real_result_survives_a_crash_and_is_explained_and_withdrawn(data, tmp_path):
    woman = {"SpecificCharacterSet": "ISO_IR 192", "PatientName": AWKWARD_NAME, "PatientID": "ZOE-ID"}
    uid, paths = copy_study([data / "dicom/with-bac/L-CC.dcm"], tmp_path / "in", **woman)
    with Ris() as ris, Ehr(tmp_path) as ehr, Node(tmp_path, [ris.peer(), ehr.peer()]) as node:
        ris.next_replies = [lambda _: ""] * 100  # it hangs up with no acknowledgement
        node.send(paths)
        until(lambda: "no acknowledgement" in node.log, "the first try")
        node.stop(signal.SIGKILL)
        ris.next_replies.clear()
        node.start()
        findings = node.delivered(uid)

        tries = len(ris.received)
        assert tries >= 2
        assert set(ris.received) == {ris.received[0]}
        result = validated(ris.received[0])
        assert result["PID.F5.R1.C1"] == "Mü|ller&Co"
        assert float(str(observed(result)["112196 total"][5])) == pytest.approx(findings.bac_area_mm2, rel=1e-5)
        (area,) = ehr.find("Observation", code="112196")
        assert area["valueQuantity"]["value"] == pytest.approx(findings.bac_area_mm2, rel=1e-5)
        assert area["subject"]["display"] == "Mü|ller&Co, Zoë"
        assert [echo_peer(node.site, each).ok for each in node.site.config.destinations.values()] == [True, True]
        explained = node.run("explain", uid).stdout
        assert result["MSH.F10"] in explained
        assert "FHIR result rev 1" in explained

        node.run("withdraw", uid)
        until(lambda: len(ris.received) > tries, "the retraction")
        until(lambda: ehr.find("DiagnosticReport", status="entered-in-error"), "the report to be marked")
        assert [str(observed(validated(each))["BAC total"][11]) for each in ris.received[tries:]] == ["W"]
        assert len(ehr.find("DiagnosticReport")) == 1
        assert ehr.find("Patient") == []
    assert [word for word in ("Traceback", "ZOE-ID", "ller&Co") if word in node.log] == []
