"""`thresholds`: each device's own recall threshold, from the scores of the studies that the node has kept."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from mammography.images.selection import not_screening
from mammography.rates import Rate
from mammography.thresholds import LEAST_STUDIES, DeviceThreshold, device_name, threshold_for_rate
from node.admin.errors import AdminError
from node.ledger import listing, roster
from node.ledger.database import Connection
from node.site import Site


class Proposal(BaseModel):
    device: str
    women: int
    refusal: str | None = None
    today: Rate | None = None
    proposed: Rate | None = None
    threshold: DeviceThreshold | None = None


@dataclass(frozen=True)
class _Score:
    study_date: str
    score: float
    recalled: bool


def _current_model(connection: Connection) -> str:
    """Return the start of the hash of the workers' classifier or, with none running, of the last to give a result."""
    running = {model.sha256 for each in roster.alive(connection) for model in each.models if model.task == "birads"}
    if len(running) > 1:
        raise AdminError("Workers run different models. Upgrade them all first.")
    latest = (model.sha256 for each in listing.newest_findings(connection, 100) if (model := each.model("birads")))
    if not (sha256 := next(iter(running), None) or next(latest, None)):
        raise AdminError("No study has been scored yet.")
    return sha256[:12]


def _scores(connection: Connection, model: str) -> dict[str, list[_Score]]:
    """Return, for each device, the score of each woman's latest screening exam on it."""
    latest: dict[str, dict[tuple[str, str], _Score]] = defaultdict(dict)
    for each in listing.finished_by_date(connection, None, None):
        study, findings, scored_by = each.study, each.findings, each.findings.model("birads")
        scores = [breast.birads.probabilities[0] for breast in findings.breasts.values() if breast.birads]
        if not (scores and scored_by and scored_by.sha256.startswith(model)):
            continue
        headers, used = listing.own_headers(connection, study), {image.sop_instance_uid for image in findings.used}
        devices = {device_name(header) for header in headers if header.sop_instance_uid in used}
        if len(devices) == 1 and not not_screening(headers):
            women, identity = latest[devices.pop()], study.identity
            woman = identity.issuer, identity.patient_id or study.uid
            if woman not in women or women[woman].study_date <= identity.study_date:
                women[woman] = _Score(identity.study_date, max(scores), bool(findings.recall))
    return {device: list(women.values()) for device, women in sorted(latest.items())}


def propose(site: Site, rate: float) -> list[Proposal]:
    with site.ledger.read() as connection:
        model = _current_model(connection)
        by_device = _scores(connection, model)
    if not by_device:
        raise AdminError(f"No screening study has been scored by the current model ({model}). Reprocess some.")
    in_force = {each.device: each.upper for each in site.config.birads.thresholds if each.model == model}
    return [_proposal(device, model, women, in_force.get(device), rate) for device, women in by_device.items()]


def _proposal(device: str, model: str, women: Sequence[_Score], in_force: float | None, rate: float) -> Proposal:
    if not device:
        return Proposal(device="", women=len(women), refusal="its images give no serial number or station name")
    if len(women) < LEAST_STUDIES:
        return Proposal(
            device=device, women=len(women), refusal=f"it has {len(women)} of the {LEAST_STUDIES} women needed"
        )
    upper = threshold_for_rate([each.score for each in women], rate)
    return Proposal(
        device=device,
        women=len(women),
        today=Rate.of([each.recalled if in_force is None else each.score > in_force for each in women]),
        proposed=Rate.of([each.score > upper for each in women]),
        threshold=DeviceThreshold(device=device, model=model, upper=upper),
    )
