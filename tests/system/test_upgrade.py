"""The release that wrote ledger format 0001 really runs, and today's code then opens what it left."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.rig.images import copy_study
from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import LOOPBACK, Process, free_port, until
from benchmarks.rig.servers import Postgres
from node.admin.study import detail
from node.ledger import schema
from tests.making import edited
from tests.system.archives import Archive

RELEASE = "2e6585b"
OUTPUTS = ["seg", "measurement_sr", "cad_sr", "summary"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[2]
    archive = subprocess.run(["git", "archive", RELEASE], cwd=root, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def write_with_the_release(release, node, study, folder):
    """Returns each study's UID, and what that release's `explain` says of it."""

    def old(*arguments):
        return subprocess.run([*node.command, *arguments], cwd=release, capture_output=True, check=True).stdout

    def settled():
        """Each look starts a process, which takes time from the workers. So looks are far apart."""
        listed = json.loads(old("studies", "--json"))
        return all(each["state"] in ("analysed", "held") and each["delivery"] == "retrying" for each in listed)

    names = ("plain", "corrected", "stray", "mixed", "withdrawn")
    made = {
        name: copy_study(
            study[:2],
            folder / name,
            PatientID=name,
            ReferringPhysicianName="MÜLLER^JÖRG",
            SpecificCharacterSet="ISO_IR 100",
        )
        for name in names
    }
    first, second = ({name: paths[n] for name, (_, paths) in made.items()} for n in (0, 1))
    with Process(node.command, folder / "release.log", node.port, cwd=release):
        node.send(
            [*first.values(), edited(second["mixed"], folder / "a.dcm", PatientName="B^B", PatientBirthDate="19700101")]
        )
        until(settled, "the first revisions", 300, every=3)
        node.send(
            [
                edited(first["corrected"], folder / "a.dcm", PatientID="RIGHT"),
                edited(second["stray"], folder / "b.dcm", PatientID="OTHER"),
            ]
        )
        until(settled, "the correction", 300, every=3)
        old("withdraw", "withdrawn")
    everything = (
        "import sys, pydantic_core; from pathlib import Path; from node.site import Site; from node.admin import study"
    )
    everything += "\nwith Site.enter(Path(sys.argv[1])).ledger.read() as c:"
    everything += (
        " print(pydantic_core.to_json([study.detail(c, study.by_uid(c, uid)) for uid in sys.argv[2:]]).decode())"
    )
    uids = [uid for uid, _ in made.values()]
    told = subprocess.run(
        [sys.executable, "-c", everything, node.config_path, *uids], cwd=release, capture_output=True, check=True
    )
    return dict(zip(names, json.loads(told.stdout), strict=True))


def within(part, whole):
    if isinstance(part, dict):
        return all(within(value, whole[key]) for key, value in part.items())
    if isinstance(part, list):
        return len(part) == len(whole) and all(map(within, part, whole))
    return part == whole


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_data_folder_of_the_release_opens_whole_and_resends_the_same_bytes(release, database, study, tmp_path):
    with contextlib.ExitStack() as stack:
        pacs = stack.enter_context(Archive("PACS"))
        url = stack.enter_context(Postgres(tmp_path)).url if database == "postgresql" else "embedded"
        down = {"ae_title": "DOWN", "host": LOOPBACK, "port": free_port(), "send": ["measurement_sr"]}
        node = Node(tmp_path, [pacs.peer(send=OUTPUTS), down], database=url)
        before = write_with_the_release(release, node, study, tmp_path)
        sent, files = pacs.stored, set(tmp_path.glob("data/objects/*/*"))
        pacs.requests.clear()

        stack.enter_context(node)
        until(lambda: node.worker_pids("analyse") and node.worker_pids("deliver"), "the workers")
        with node.site.ledger.read() as connection:
            after = {name: detail(connection, node.study(each["study_instance_uid"])) for name, each in before.items()}
        for name, each in after.items():
            today = each.model_dump(mode="json")
            for key in ("revisions", "outputs", "last_received_at"):
                assert within(before[name][key], today[key]), (name, key)
            assert within(before[name]["timeline"], today["timeline"][: len(before[name]["timeline"])])
        assert within(before["plain"]["findings"], after["plain"].findings.model_dump(mode="json"))
        assert after["plain"].delivery in ("retrying", "sending")
        assert {each.sop_instance_uid for found in after.values() for each in found.held if each.sent_at} == set(sent)
        assert set(tmp_path.glob("data/objects/*/*")) == files
        assert pacs.requests == []
        assert {row.folded_physician for row in node.rows(schema.studies.select())} == {"müller^jörg"}

        # What the release had filed under the wrong woman is put right.
        assert before["stray"]["patient_id"] == "OTHER"
        assert after["stray"].patient_id == "stray"
        assert {each.patient.patient_id for each in after["corrected"].to_remove} == {"corrected"}
        assert before["mixed"]["state"] == "analysed"
        assert after["mixed"].state == "held"
        assert after["mixed"].findings is None
        assert after["withdrawn"].to_remove

        assert node.run("resend", "plain", "RIGHT", "--to", "PACS").returncode == 0
        latest = {
            each.sop_instance_uid for name in ("plain", "corrected") for each in after[name].held if not each.void
        }
        until(lambda: set(pacs.stored) == latest, "the outputs")
        assert pacs.stored == {uid: sent[uid] for uid in latest}
    assert "Traceback" not in node.log
