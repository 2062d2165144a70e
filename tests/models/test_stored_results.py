"""`evaluate` and `recalibrate` on the file that a node writes, for simulated scores."""

import csv
import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.rig.screening import Screener
from mammography.findings import Birads
from models.birads import stored
from models.birads.model import BiradsSettings
from models.cards import SHIPPED, read_card
from models.datasets.examples import DatasetError
from models.datasets.results import StoredExam, StoredResults
from node.admin.results import write_results
from node.config import Config
from node.site import Site
from tests.models.commands import models

EXAMS = 600


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    site = Site.open(Config(data_dir=folder / "data"))
    shipped = [read_card(SHIPPED / task, task).identity for task in ("bac", "birads", "density")]
    Screener(site, "A", np.random.default_rng(0), models=shipped, read=1).screen(EXAMS)
    Screener(site, "B", np.random.default_rng(1), read=1).screen(7)
    with (folder / "results.csv").open("w", newline="", encoding="utf-8-sig") as out:
        write_results(site, out, "test", None, None)
    return folder / "results.csv"


@pytest.fixture(scope="module")
def rows(file):
    with file.open(newline="", encoding="utf-8-sig") as lines:
        return list(csv.DictReader(lines))


def saved(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8-sig") as lines:
        writer = csv.DictWriter(lines, rows[0], **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def sections(folder, task):
    return json.loads((folder / f"{task}.json").read_text())["sections"]


def score(row):
    return max(float(row["left_p0"]), float(row["right_p0"]))


def recalled(row):
    return "0" in (row["reader_left"], row["reader_right"])


def test_each_task_is_scored_against_the_verdicts(file, rows, tmp_path):
    models("evaluate", "--results", file, "--out", tmp_path)
    own, birads = rows[:EXAMS], sections(tmp_path, "birads")
    auc = roc_auc_score(list(map(recalled, own)), list(map(score, own)))
    assert birads["By woman"]["recalled women against normal women"]["AUC"] == pytest.approx(auc, abs=0.001)
    assert birads["Left out"]["results of other models"] == 7
    found = sections(tmp_path, "bac")["By woman"]["women with BAC reported as present"]
    assert found["count"] == sum(row["bac"] == row["reader_bac"] == "present" for row in own)
    assert found["of"] == sum(row["reader_bac"] == "present" for row in own)
    assert 0.4 < sections(tmp_path, "density")["Density"]["linear kappa"] < 0.8


def test_a_ris_file_takes_the_place_of_the_verdicts(file, rows, tmp_path):
    labels = [
        {"Accession": int(row["accession_number"]), "BI-RADS": 4 if score(row) > 0.3 else 1} for row in rows[:200]
    ]
    table = saved(tmp_path / "ris.csv", [*labels, {"Accession": "X", "BI-RADS": 2}])
    models("evaluate", "birads", "--results", file, "--labels", table, "--out", tmp_path)
    report = sections(tmp_path, "birads")
    assert report["By woman"]["recalled women against normal women"]["AUC"] == 1
    assert report["Left out"]["studies with no label"] == EXAMS - 200
    assert report["Left out"]["lines of the labels that matched no images"] == [f"{table}, line 202"]


def test_recalibration_keeps_its_promise_and_the_new_model_is_not_credited_with_old_results(file, rows, tmp_path):
    models("recalibrate", "--results", file, "--out", tmp_path / "model", "--recall-rate", 20)
    before, after = (
        BiradsSettings(**read_card(each, "birads").settings) for each in (SHIPPED / "birads", tmp_path / "model")
    )
    logits = [(np.log(p / (1 - p)) - before.intercept) / before.slope for p in map(score, rows[:EXAMS])]
    normal = [after.probabilities((x, 0))[0] for x, row in zip(logits, rows, strict=False) if not recalled(row)]
    assert 0.15 < np.mean(np.array(normal) > after.upper) <= 0.2
    said = models("evaluate", "--results", file, "--model", tmp_path / "model", "--out", tmp_path, status=2)
    assert "has no result of" in said


def test_stored_probabilities_give_the_logits_back(file):
    settings, first = BiradsSettings(slope=0.7, intercept=-2), StoredResults.read(file, None).exams[0]
    p0, _, p2 = Birads(probabilities=settings.probabilities((1.5, -0.4)), category=None).probabilities
    row = first.row.model_copy(update={"left_p0": p0, "left_p2": p2})
    logits = stored.as_scored(StoredExam(row, first.exam), settings).scores["L"].logits
    assert logits == pytest.approx((1.5, -0.4), abs=0.002)


def test_verdicts_given_mostly_on_flagged_exams_set_no_threshold(rows, tmp_path):
    unread = {"reader_left": "", "reader_right": ""}
    chosen = [row if score(row) > 0.2 or index % 2 else row | unread for index, row in enumerate(rows)]
    path = saved(tmp_path / "results.csv", chosen)
    assert "Readers assessed 100.0%" in models("recalibrate", "--results", path, "--out", tmp_path / "model", status=2)
    models("evaluate", "birads", "--results", path, "--out", tmp_path)
    assert "biased" in sections(tmp_path, "birads")["Exams that have a verdict"]["about"]


def test_the_file_reads_the_same_from_a_spreadsheet_with_decimal_commas(rows, tmp_path):
    def read(path):
        return [each.row for each in StoredResults.read(path, None).exams]

    def resaved(name, cell):
        return (
            cell.replace(".", ",") if name.endswith(("p0", "p2", "mm2", "threshold")) else cell.replace("True", "TRUE")
        )

    again = [{name: resaved(name, cell) for name, cell in row.items()} | {"notes": 'a;\n"b'} for row in rows[:20]]
    assert read(saved(tmp_path / "b.csv", again * 2, delimiter=";")) == read(saved(tmp_path / "a.csv", rows[:20]))


def test_a_note_in_a_rare_script_does_not_hide_the_encoding(rows, tmp_path):
    path = saved(tmp_path / "results.csv", [rows[0] | {"device": "Süd", "notes": "耳痢寇鹅" * 20}, *rows[1:3]])
    assert StoredResults.read(path, None).exams[0].row.device == "Süd"


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ({"left_p0": "12%"}, "line 3, left_p0 is '12%'"),
        ({"left_p0": ""}, "line 3: a probability of the left breast is missing"),
        ({"bac_area_mm2": "1,234"}, "line 3, bac_area_mm2: the comma"),
        ({"reader_bac": "maybe"}, "line 3, reader_bac is 'maybe'"),
        ({"study_instance_uid": "8.1"}, "line 3: this study has other values at .*line 2"),
    ],
)
def test_a_cell_that_cannot_be_trusted_stops_with_its_line(rows, tmp_path, cells, problem):
    with pytest.raises(DatasetError, match=problem):
        StoredResults.read(saved(tmp_path / "results.csv", [rows[0], rows[1] | cells]), None)
