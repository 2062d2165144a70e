"""Simulated results of a screening programme, written straight into a ledger. No model is run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit
from sqlalchemy import func, select

from mammography.arrays import Array
from mammography.findings import UNSURE, Model
from node.ledger.schema import deliveries, objects, revisions, studies
from node.ledger.schema.quality import verdicts
from node.ledger.summaries import timestamp
from node.site import Site

THRESHOLD = 0.2  # About a tenth of the women of a steady device score higher.
BAC_RATE = 0.15
MODELS = (
    Model(task="bac", name="bac-simulated", version="1", sha256="a" * 64),
    Model(task="birads", name="birads-simulated", version="1", sha256="b" * 64),
    Model(task="density", name="density-simulated", version="1", sha256="c" * 64),
)


def breast_scores(rng: np.random.Generator, count: int, shift: float = 0) -> Array:
    """Return the left and right probability of category 0 of each woman. `shift` is in standard deviations."""
    return expit(rng.normal(-3 + shift, 1, (count, 2))).round(4)


@dataclass
class Screener:
    """One device. Study n of the ledger has UID 8.n, accession number 00n and patient ID Sn."""

    site: Site
    device: str
    rng: np.random.Generator
    models: Sequence[Model] = MODELS
    threshold: float = THRESHOLD
    bac_rate: float = BAC_RATE
    failing: float = 0  # the share of studies
    read: float = 0  # the share that get verdicts
    _rows: dict[Any, list[dict[str, Any]]] = field(default_factory=dict)

    def screen(self, count: int, shift: float = 0, days_ago: tuple[float, float] = (0, 0)) -> None:
        """Add exams that are spread evenly from one time to another."""
        times = time.time() - 86400 * np.linspace(*days_ago, count)
        scores = breast_scores(self.rng, count, shift)
        for start in range(0, count, 5000):
            self._rows = {table: [] for table in (studies, revisions, objects, deliveries, verdicts)}
            with self.site.ledger.write() as connection:
                first = 1 + (connection.scalar(select(func.max(studies.c.id))) or 0)
                for index in range(start, min(count, start + 5000)):
                    self._add(first + index - start, float(times[index]), scores[index].tolist())
                for table, rows in self._rows.items():
                    if rows:
                        connection.execute(table.insert(), rows)

    def _add(self, n: int, at: float, scores: list[float]) -> None:
        failed = self.rng.random() < self.failing
        findings = {"failure": "the image is blank"} if failed else self._findings(scores)
        self._rows[studies].append(
            {"id": n, "uid": f"8.{n}", "state": "failed" if failed else "analysed", "revision": 1}
            | {"patient_id": f"S{n}", "accession_number": f"00{n}", "station": self.device}
            | {"study_date": timestamp(at)[:8], "study_time": timestamp(at)[8:]}
            | {"first_received_at": at, "last_received_at": at, "last_stored_at": at}
        )
        self._rows[revisions].append(
            {"study_id": n, "number": 1, "created_at": at + n / 1e6, "worker": "", "device": "", "seconds": {}}
            | {"findings": findings | {"study_instance_uid": f"8.{n}", "images": []}}
        )
        for index in range(3 * n, 3 * n + 3):
            self._rows[objects].append(
                {"id": index, "study_id": n, "sop_instance_uid": f"8.0.{index}", "kind": "summary", "revision": 1}
                | {"header": {}, "digest": "", "size": 0, "stored_at": at}
            )
            self._rows[deliveries].append(
                {"study_id": n, "object_id": index, "destination": "PACS", "state": "sent", "queued_at": at}
                | {"sent_at": at + 62 + self.rng.exponential(20)}
            )
        if not failed and self.rng.random() < self.read:
            for question, answer in self._verdict(findings, scores).items():
                given = {"reader": "simulated", "question": question, "answer": answer, "at": at}
                self._rows[verdicts].append({"study_id": n, "revision": 1} | given)

    def _findings(self, scores: list[float]) -> dict[str, Any]:
        def birads(p0: float) -> dict[str, Any]:
            category, reason = (0, None) if p0 > self.threshold else (None, UNSURE)
            probabilities = p0, round(0.6 * (1 - p0), 4), round(0.4 * (1 - p0), 4)
            return {"probabilities": probabilities, "category": category, "reason": reason, "threshold": self.threshold}

        has_bac = self.rng.random() < self.bac_rate
        return {
            "bac": "present" if has_bac else "not_detected",
            "bac_area_mm2": round(self.rng.lognormal(3.5, 0.9), 1) if has_bac else 0,
            "recall": max(scores) > self.threshold or None,
            "breasts": {side: {"birads": birads(p0)} for side, p0 in zip("LR", scores, strict=True)},
            "density": {"category": "abbbcccd"[self.rng.integers(8)], "probabilities": [0.25] * 4},
            "models": [each.model_dump() for each in self.models],
        }

    def _verdict(self, findings: dict[str, Any], scores: list[float]) -> dict[str, str]:
        """The reader recalls each breast with the probability that the model gave it."""
        left, right = self.rng.random(2) < scores
        has_bac = (findings["bac"] == "present") != (self.rng.random() < 0.04)
        verdict = {
            "bac": "present" if has_bac else "absent",
            "assessment": "0 both" if left and right else "0 left" if left else "0 right" if right else "1",
            "density": findings["density"]["category"] if self.rng.random() < 0.6 else "b",
        }
        return verdict | {"referred": "yes"} if has_bac and self.rng.random() < 0.5 else verdict
