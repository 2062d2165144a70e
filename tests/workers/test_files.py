import csv
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks.rig.images import copy_study
from benchmarks.rig.processes import until
from node.admin import cohort
from tests.making import as_ct, blank, edited
from workers import files
from workers.__main__ import app


@pytest.fixture(autouse=True)
def loaded_once(pipeline, monkeypatch):
    """The test that kills a real process loads the models as the command does."""
    monkeypatch.setattr(files, "load_pipeline", lambda _: pipeline)


def analyse(*paths, out):
    return CliRunner().invoke(app, ["analyse", *map(str, paths), "--out", str(out)])


def test_a_folder_of_studies(paired_study, study, tmp_path):
    good, _ = copy_study(paired_study, tmp_path / "in" / "a [b]")
    ct, (path,) = copy_study(study[:1], tmp_path / "in" / "ct")
    as_ct(path, path)
    (tmp_path / "in" / "notes.txt").write_text("not DICOM")
    out = tmp_path / "in" / "out"
    for _ in range(2):  # the second run meets the first one's outputs
        assert analyse(tmp_path / "in", out=out).exit_code == 0
    result = json.loads((out / good / "result.json").read_text())
    assert result["study_instance_uid"] == good
    assert result["bac"] == "present"
    assert result["mass_method"] == "densitometry"
    assert len(result["images"]) == 8
    assert sum(image["used"] for image in result["images"]) == 4
    assert len(list((out / good).glob("*.dcm"))) == 8
    assert [path.name for path in (out / ct).iterdir()] == ["result.json"]


def test_failures_are_named_and_the_rest_is_analysed(study, tmp_path):
    good, _ = copy_study(study[:1], tmp_path / "in" / "good")
    bad, (path,) = copy_study(study[:1], tmp_path / "in" / "bad")
    (tmp_path / "in" / "stub.dcm").write_bytes(path.read_bytes()[:300])
    analyse(path, out=tmp_path / "out")
    blank(path, path)
    done = analyse(tmp_path / "in", out=tmp_path / "out")
    assert done.exit_code == 1
    assert "stub.dcm: " in done.output
    assert "the image is blank" in done.output
    assert (tmp_path / "out" / good / "seg_L-CC.dcm").exists()
    assert not (tmp_path / "out" / bad / "seg_L-CC.dcm").exists(), "the earlier run's mask must not stay"


def test_two_patients_in_one_study_get_no_report(study, tmp_path):
    shutil.copy(study[0], tmp_path)
    edited(study[1], tmp_path / "other.dcm", PatientID="OTHER")
    assert analyse(tmp_path, out=tmp_path / "out").exit_code == 1
    assert [path.name for path in (tmp_path / "out").glob("*/*")] == ["result.json"]


def test_the_nodes_exclusions_hold_here_too(study, tmp_path):
    uid, _ = copy_study(study[:1], tmp_path / "in", StationName="BIOPSY2")
    (tmp_path / "config.yaml").write_text("exclude: {stations: [biopsy*]}")
    assert analyse(tmp_path / "in", "--config", tmp_path / "config.yaml", out=tmp_path / "out").exit_code == 0
    assert [path.name for path in (tmp_path / "out" / uid).iterdir()] == ["result.json"]
    assert "exclude.stations" in json.loads((tmp_path / "out" / uid / "result.json").read_text())["failure"]


def table(out):
    with (out / "results.csv").open(encoding="utf-8-sig", newline="") as lines:
        return {Path(row["source_folder"]).name: row for row in csv.DictReader(lines)}


def written_at(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("*/result.json")}


def test_the_table_has_the_columns_of_export_and_a_row_for_every_study(study, tmp_path):
    out, secret = tmp_path / "out", {"PatientName": "Secret^Sue", "PatientID": "SECRET"}
    uid, _ = copy_study(study[:1], tmp_path / "in" / "a new", **secret, StudyDate="20240301")
    copy_study(study[:1], tmp_path / "in" / "an old", **secret, StudyDate="20220301")
    _, (path,) = copy_study(study[:1], tmp_path / "in" / "ct", PatientBirthDate="", PatientAge="047Y")
    as_ct(path, path)
    assert analyse(tmp_path / "in", out=out).exit_code == 0
    rows = table(out)
    assert list(rows["ct"]) == [*cohort.columns(identified=False), "source_folder"]
    assert {name: row["state"] for name, row in rows.items()} == {
        "a new": "analysed",
        "an old": "analysed",
        "ct": "skipped",
    }
    assert {name: row["age"] for name, row in rows.items()} == {"a new": "69", "an old": "67", "ct": "47"}
    assert rows["a new"]["device"] == "SIMULATOR"
    assert rows["a new"]["earlier_study"] == rows["an old"]["study"]
    assert rows["a new"]["area_trend"] == "within_repeatability"
    assert [each for each in ("Secret", "SECRET", uid, "20240301") if each in str(rows)] == []

    before = written_at(out)
    analyse(tmp_path / "in", "--identified", out=out)
    assert table(out)["a new"]["patient_name"] == "Secret^Sue"
    assert written_at(out) == before

    shutil.rmtree(tmp_path / "in" / "an old")
    analyse(tmp_path / "in", out=out)
    assert table(out)["a new"]["patient"] == rows["a new"]["patient"]
    assert table(out)["a new"]["not_compared"] == "no earlier exam of hers is known"


def test_a_rerun_does_again_only_what_has_changed(study, pipeline, tmp_path, monkeypatch):
    out = tmp_path / "out"
    (first, (path,)), (second, _) = (copy_study(study[:1], tmp_path / "in" / name) for name in "ab")

    def done_anew(*options):
        before = written_at(out)
        assert analyse(tmp_path / "in", *options, out=out).exit_code == 0
        return {uid for uid, at in written_at(out).items() if before.get(uid) != at}

    assert done_anew() == {first, second}
    assert done_anew() == set()
    edited(path, path, AccessionNumber="CORRECTED")
    assert done_anew() == {first}
    (out / second / "result.json").write_text("{")
    assert done_anew() == {second}
    shutil.rmtree(tmp_path / "in" / "b")
    monkeypatch.setattr(files, "load_pipeline", lambda _: replace(pipeline, tasks=pipeline.tasks[:1]))
    assert done_anew() == {first}
    (tmp_path / "config.yaml").write_text("birads: {report: none}")
    assert done_anew("--config", tmp_path / "config.yaml") == {first}


def test_a_killed_run_is_resumed(study, tmp_path):
    out = tmp_path / "out"
    for number in range(8):
        copy_study(study[:1], tmp_path / "in" / str(number))
    command = [sys.executable, "-m", "workers", "analyse", tmp_path / "in", "--out", out]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        until(lambda: len(written_at(out)) >= 3, "three results", 300)
        run.send_signal(signal.SIGSTOP)
        beside = analyse(tmp_path / "in", out=out)
        run.kill()
    assert "Another run is writing" in beside.output
    before = written_at(out)
    assert len(before) < 8
    assert not (out / "results.csv").exists()
    assert analyse(tmp_path / "in", out=out).exit_code == 0
    # The kill may have come between the last result and the note that it is finished.
    assert len(before.items() - written_at(out).items()) <= 1
    assert [row["state"] for row in table(out).values()] == ["analysed"] * 8
