import csv
import io
import subprocess
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from scipy.stats import binomtest

from benchmarks.quality import exams_until_alert
from benchmarks.rig.processes import until
from benchmarks.rig.screening import MODELS, Screener
from mammography.rates import Rate
from node.admin import actions, alerts, audit, quality
from node.admin.results import write_results
from node.config import Config, Quality
from node.ledger.schema.quality import summaries
from node.site import Site
from node.web.server import create_app
from tests.node.acting import rows
from tests.node.browsing import client
from tests.node.clinic import ANNA, BETH, STUDY, mammogram
from tests.node.test_erasure import erase
from tests.node.test_verdicts import say

NEW_MODELS = [each.model_copy(update={"sha256": "d" * 64}) for each in MODELS]


def open_site(folder, **settings):
    return Site.open(Config(data_dir=folder, quality=Quality(**settings)))


def screener(site, device="A", seed=0, **options):
    return Screener(site, device, np.random.default_rng(seed), **options)


def raised(site):
    return {(each.device, each.measure, each.reason) for each in quality.count(site).alerts}


def results(site, since=None, until=None):
    out = io.StringIO()
    write_results(site, out, "admin", since, until)
    return list(csv.DictReader(io.StringIO(out.getvalue())))


@pytest.mark.parametrize(("count", "total"), [(0, 1), (1, 1), (3, 10), (0, 50), (990, 1000)])
def test_the_interval_is_wilsons(count, total):
    rate = Rate(count=count, total=total)
    assert (rate.low, rate.high) == pytest.approx(binomtest(count, total).proportion_ci(method="wilson"), abs=1e-6)


def test_a_change_in_one_devices_scores_raises_its_alert_and_a_steady_device_raises_none(tmp_path):
    site = open_site(tmp_path)
    changed, steady = screener(site, "<b>A</b>"), screener(site, "B", seed=1)
    for each in (changed, steady):
        each.screen(700, days_ago=(60, 10))
    assert raised(site) == set()
    changed.screen(150, shift=1.2, days_ago=(10, 1))
    steady.screen(150, days_ago=(10, 1))
    expected = {("<b>A</b>", "recall", "baseline"), ("<b>A</b>", "score", "baseline")}
    assert raised(site) == expected

    app = create_app(site)
    http = client(app, site.token)
    until(app.state.quality.get, "the first count")
    families = {each.name: each for each in text_string_to_metric_families(client(app).get("/metrics").text)}
    assert {tuple(each.labels.values()) for each in families["mammonode_quality_alert"].samples} == expected
    page = http.get("/quality").text
    assert "The recall rate is" in page
    assert "<b>A" not in page
    assert http.get("/quality", params={"device": "<b>A</b>"}).status_code == 200
    assert http.get("/quality", params={"device": "C"}).status_code == 404

    assert http.post("/api/quality/baseline", params={"device": "<b>A</b>"}).status_code == 200
    until(lambda: not http.get("/api/quality").json()["alerts"], "the alerts to end")


def test_daily_looks_at_steady_devices_raise_no_alert():
    assert [exams_until_alert(seed, steady=3000, changed=0) for seed in range(10)] == [None] * 10


@pytest.mark.parametrize("change", [{"shift": 0.5}, {"shift": -0.5}, {"bac_rate": 0.35}, {"bac_rate": 0.02}])
def test_a_change_either_way_is_found_within_600_exams(change):
    assert 1200 < exams_until_alert(0, steady=1200, changed=600, **change) <= 1800


@pytest.mark.parametrize("change", [{"models": NEW_MODELS, "bac_rate": 0.5}, {"threshold": 0.05}])
def test_another_model_or_threshold_starts_another_baseline(tmp_path, change):
    site = open_site(tmp_path)
    screener(site).screen(500, days_ago=(60, 10))
    screener(site, seed=1, **change).screen(150, shift=2 if "models" in change else 0, days_ago=(10, 0))
    report = quality.count(site)
    assert report.alerts == []
    assert {each.measure: each.exams for each in report.watched}["recall"] == 150
    assert [each.exams for each in report.site.total.results] == ([500, 150] if "models" in change else [650])


def test_a_device_that_is_no_longer_used_raises_no_alert(tmp_path):
    site = open_site(tmp_path, recall_percent=(5, 12))
    screener(site).screen(100, shift=2, days_ago=(90, 40))
    assert raised(site) == set()
    screener(site).screen(1)
    assert raised(site) == {("A", "recall", "target")}


@pytest.mark.parametrize(
    ("recalled", "exams", "off"),
    [(10, 10, False), (8, 30, False), (20, 30, True), (280, 2000, False), (340, 2000, True), (0, 300, True)],
)
def test_only_a_rate_that_is_surely_outside_the_target_raises_an_alert(recalled, exams, off):
    evenly = np.diff(np.arange(exams + 1) * recalled // exams).tolist()
    found = alerts.watch("A", "recall", evenly, target=(5, 12)).alerts
    assert [each.reason for each in found] == (["target"] if off else [])


def test_a_run_of_failures_on_one_device_or_across_several(tmp_path):
    site = open_site(tmp_path)
    screener(site, "A", failing=1).screen(4)
    assert raised(site) == set()
    screener(site, "B", failing=1).screen(1)
    assert raised(site) == {("", "failures", "run")}
    screener(site, "B").screen(1)
    screener(site, "A", failing=1).screen(1)
    assert raised(site) == {("A", "failures", "run")}
    screener(site, "A").screen(1)
    assert raised(site) == set()


def test_prometheus_fires_on_the_nodes_alerts(tmp_path):
    def case(series, name, labels, summary):
        fired = [{"exp_labels": labels, "exp_annotations": {"summary": summary}}]
        return {
            "input_series": [{"series": series, "values": "1x5 stale"}],
            "alert_rule_test": [
                {"eval_time": "30m", "alertname": name, "exp_alerts": fired},
                {"eval_time": "2h", "alertname": name, "exp_alerts": []},
            ],
        }

    tests = [
        case(
            'mammonode_quality_alert{device="A", measure="bac", reason="baseline"}',
            "MammonodeDeviceOffBaseline",
            {"device": "A", "measure": "bac", "reason": "baseline"},
            "A has left its baseline (bac). See the quality page.",
        ),
        case(
            'mammonode_quality_alert{measure="failures", reason="run"}',
            "MammonodeStudiesFailing",
            {"measure": "failures", "reason": "run"},
            "Studies from several devices fail one after another. Run `studies --state failed`.",
        ),
    ]
    rules = Path(__file__).parents[2] / "deploy/alerts.yaml"
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(rules)], "tests": tests}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_figures_follow_the_studys_current_result(clinic):
    def counted():
        return quality.count(clinic.site).devices

    taken = date.today() - timedelta(days=20)
    clinic.results = {"models": list(MODELS)}
    clinic.run(mammogram(0, DeviceSerialNumber="SN1", StudyDate=f"{taken:%Y%m%d}"))
    say(clinic, bac="absent")
    say(clinic, reader="sam", bac="present", referred=True)
    (month, figures), *_ = counted()["SN1"].months.items()
    assert month == f"{taken:%Y-%m}"
    assert figures.turnaround_seconds.median > 0
    assert figures.results[0].bac_agreement.positive == Rate(count=1, total=1)
    assert figures.results[0].referred == Rate(count=1, total=1)

    clinic.results |= {"bac": "not_detected", "failed_tasks": {"density": "an error"}}
    clinic.run(mammogram(1, DeviceSerialNumber="SN1", StudyDate=f"{taken:%Y%m%d}"))
    figures = counted()["SN1"].total
    assert figures.failures == Rate(count=1, total=1)
    assert figures.results[0].bac_agreement.positive == Rate(count=0, total=1)

    actions.withdraw(clinic.site, STUDY, "admin")
    assert counted() == {}
    erase(clinic, ANNA["PatientID"])
    assert rows(clinic.site, summaries) == []


def test_the_results_file_keeps_notes_as_text_and_gives_no_verdict_to_another_woman(clinic):
    clinic.run(mammogram(0, AccessionNumber="=1+1"))
    say(clinic, assessment="0 right", note='=cmd()\n@SUM(1);+2,"x"')
    (row,) = results(clinic.site)
    assert row["accession_number"] == "'=1+1"
    assert row["notes"] == "ruth: =cmd()\n'@SUM(1);'+2,\"x\""
    assert [row["reader_left"], row["reader_right"]] == ["1", "0"]
    assert len(audit.search(clinic.site, "test", audit.Filter(patient=ANNA["PatientID"], action="exported"))) == 1

    clinic.run(mammogram(0, BETH))
    (row,) = results(clinic.site)
    assert row["accession_number"] == BETH["AccessionNumber"]
    assert row["notes"] + row["reader_left"] == ""
