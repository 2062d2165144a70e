"""The quality page with years of studies, and how often and how soon its alerts fire on simulated devices."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import numpy as np

from benchmarks.rig.nodes import Node
from benchmarks.rig.processes import until
from benchmarks.rig.screening import BAC_RATE, THRESHOLD, Screener, breast_scores
from node.admin import alerts, quality
from node.ledger import summaries

DEVICES = 8
EXAMS_A_DAY, EXAMS_A_YEAR = 40, 10_000


def pages(folder: Path, count: int) -> Iterator[str]:
    node = Node(folder, workers={"local": False}, retention={"days": None})
    site = node.site
    for number in range(DEVICES):
        screener = Screener(site, f"D{number}", np.random.default_rng(number), failing=0.01, read=0.2)
        screener.screen(count // DEVICES, days_ago=(700, 0))
    start = time.perf_counter()
    summaries.catch_up(site.ledger)
    summarised = time.perf_counter()
    quality.count(site)
    yield (
        f"{count} studies on {DEVICES} devices, a fifth with verdicts: {summarised - start:.1f} s to summarise them "
        f"once, and {time.perf_counter() - summarised:.1f} s for each count in the background"
    )

    with node, node.console() as http:
        until(lambda: http.get("/api/quality").is_success, "the first count")
        for path in ("/quality", "/quality?device=D0", "/metrics", "/status"):
            yield _at_rest_and_during_a_count(http, path)


def _at_rest_and_during_a_count(http: httpx.Client, path: str) -> str:
    def milliseconds() -> float:
        start = time.perf_counter()
        http.get(path).raise_for_status()
        return 1000 * (time.perf_counter() - start)

    def counted_at() -> str:
        return http.get("/api/quality").json()["counted_at"]

    at_rest, before = statistics.median(milliseconds() for _ in range(7)), counted_at()
    http.post("/api/quality/baseline", params={"device": "D1"}).raise_for_status()  # This makes a count due.
    meanwhile = [milliseconds()]
    while counted_at() == before:
        meanwhile += [milliseconds() for _ in range(10)]
    return (
        f"{path}: {at_rest:.0f} ms; during a count {statistics.median(meanwhile):.0f} ms, "
        f"and at worst {max(meanwhile):.0f} ms"
    )


def exams_until_alert(seed: int, steady: int, changed: int, shift: float = 0, bac_rate: float = BAC_RATE) -> int | None:
    """Look at a device after each day's exams. Return how many it has taken at its first alert, if it has one."""
    rng = np.random.default_rng(seed)
    scores = np.concatenate([breast_scores(rng, steady), breast_scores(rng, changed, shift)]).max(axis=1)
    bac = rng.random(steady + changed) < np.repeat([BAC_RATE, bac_rate], [steady, changed])
    series: dict[alerts.Measure, list[float]] = {
        "bac": bac.tolist(),
        "recall": (scores > THRESHOLD).tolist(),
        "score": scores.tolist(),
    }
    for seen in range(steady if changed else 0, steady + changed + 1, EXAMS_A_DAY):
        if any(alerts.watch("", measure, values[:seen], None).alerts for measure, values in series.items()):
            return seen
    return None


def alert_rates(folder: Path, count: int) -> Iterator[str]:
    alarms = sum(exams_until_alert(seed, EXAMS_A_YEAR, 0) is not None for seed in range(count))
    yield f"False alarms: {alarms} of {count} steady devices, over {EXAMS_A_YEAR} exams, looking every {EXAMS_A_DAY}"
    rng = np.random.default_rng(0)
    for shift, bac_rate in ((0.25, BAC_RATE), (0.5, BAC_RATE), (1, BAC_RATE), (-0.5, BAC_RATE), (0, 0.3), (0, 0.05)):
        recalled = (breast_scores(rng, 100_000, shift).max(axis=1) > THRESHOLD).mean()
        ends = [exams_until_alert(seed, 2000, 2000, shift, bac_rate) for seed in range(40)]
        delays = [each - 2000 for each in ends if each is not None]
        yield (
            f"Scores shifted by {shift:g} SD (recall rate {recalled:.0%}), BAC rate {bac_rate:.0%}: {len(delays)} of "
            f"{len(ends)} found within 2000 exams, after a median of {statistics.median(delays or [np.nan]):.0f}"
        )
