"""The quality page and its API. They hold counts, and nothing about any one patient."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from node.admin import alerts, quality
from node.web import plots
from node.web.api import Done
from node.web.guard import Administrator, TheSite, Viewer
from node.web.pages import page

router = APIRouter()


def _latest_report(request: Request) -> quality.LatestReport:
    return request.app.state.quality


TheReport = Annotated[quality.LatestReport, Depends(_latest_report)]


@router.get("/api/quality")
def get_quality(latest: TheReport, user: Viewer) -> quality.Report:
    if not (report := latest.get()):
        raise HTTPException(503, "The studies are being counted. Ask again in a moment.", {"Retry-After": "2"})
    return report


@router.post("/api/quality/baseline")
def restart_baseline(site: TheSite, latest: TheReport, user: Administrator, device: str) -> Done:
    """Accept a change in a device: it is judged only by the exams that it takes from now on."""
    done = quality.restart_baseline(site, device, user.actor)
    latest.expire()
    return Done(detail=done)


@router.get("/quality", include_in_schema=False)
def quality_page(request: Request, site: TheSite, latest: TheReport, user: Viewer, device: str = "") -> Response:
    report = latest.get()
    if not (report and report.site):
        return page(request, "quality", report=report)
    if not (history := report.devices.get(device) if device else report.site):
        raise HTTPException(404, f"No exam of the last {quality.MONTHS} months is from this device.")
    models = [each.models for each in report.site.total.results]
    return page(
        request,
        "quality",
        report=report,
        device=device,
        history=history,
        models=models,
        plots=plots.plots(report.months, history.months, models, site.config.quality),
        frame=plots,
        least_exams=alerts.LEAST_BASELINE + alerts.WINDOWS[0],
    )
