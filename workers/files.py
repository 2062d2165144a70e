"""`analyse`: files and folders in; a folder of results for each study, and one CSV file, out. It needs no node."""

import csv
import os
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mammography import __version__, wording
from mammography.change import Prior, compare
from mammography.errors import UnreadableObjectError
from mammography.findings import Analysis, Findings, failed_analysis
from mammography.folders import Study, find_studies, open_study, stated_age
from mammography.identity import Identity
from mammography.ownership import Ownership, decide, is_earlier_exam, known_birth_date
from mammography.plurals import counted
from mammography.reports import OutputKind
from mammography.reports.build import build_outputs
from mammography.reports.context import Context
from mammography.reports.gallery import with_saliency
from mammography.reports.hanging import hang
from mammography.thresholds import device_name
from models.pipeline import Pipeline
from node.admin import cohort_table
from node.admin.cohort_table import Entry
from node.config import Config
from node.jobs.gate import Obstacle, obstacle
from node.ledger.states import StudyState
from node.logs import describe, log
from workers.loading import load_pipeline
from workers.progress_file import ProgressFile, fingerprint

TABLE = "results.csv"
_RESULT = "result.json"
_SETTINGS = {"bac", "birads", "calibration", "exclude"}  # Besides the models, these decide a result.


@dataclass(frozen=True)
class _Outcome:
    entry: Entry
    source: str  # the folder that holds all of its files
    complete: bool  # False if it lacks something that was wanted
    fresh: bool = True  # False if an earlier run made it


def analyse_files(paths: Sequence[Path], out: Path, config: Config, *, saliency: bool, identified: bool) -> bool:
    """Return True if every study was analysed and no DICOM file was unreadable."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    studies, unreadable = find_studies(paths, by_patient=True)
    for path, reason in unreadable.items():
        console.print(f"{path}: {reason}")
    if not studies:
        console.print("No DICOM study was found.")
        return False
    out.mkdir(parents=True, exist_ok=True)
    draft, counts = out / f"{TABLE}.part", Counter[str]()
    with (out / "progress.txt").open("a+", errors="replace") as progress_file:
        progress = ProgressFile(progress_file)
        run = _Run(load_pipeline(config), config, out, progress, saliency=saliency)
        key = None if identified else _pseudonym_key(out)
        with (
            draft.open("w", newline="", encoding="utf-8-sig", errors="replace") as lines,
            Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console) as bar,
        ):
            table = csv.writer(lines)
            table.writerow([*cohort_table.columns(identified=identified), "source_folder"])
            for each in bar.track(run.outcomes(studies), len(studies), description=f"Analysing on {run.runtime}"):
                table.writerow([*cohort_table.row(each.entry, key), cohort_table.safe_cell(each.source)])
                counts.update(before=not each.fresh, incomplete=not each.complete)
                if each.fresh:
                    console.print(f"{out / each.entry.uid}\n  {_in_words(each.entry)}")
        draft.replace(out / TABLE)
    console.print(f"{out / TABLE} lists {counted(len(studies), 'study')}; {counts['before']:d} had been done before.")
    return not (unreadable or counts["incomplete"])


def _pseudonym_key(out: Path) -> bytes:
    """It is kept, so that a rerun gives the same pseudonyms."""
    path = out / "pseudonym-key"
    path.touch(mode=0o600)
    if not path.read_bytes():
        path.write_text(secrets.token_urlsafe(24))
    return path.read_bytes().strip()


def _in_words(entry: Entry) -> str:
    return wording.impression(entry.findings, "categories") if entry.findings else f"Not analysed: {entry.note}."


class _Run:
    def __init__(self, pipeline: Pipeline, config: Config, out: Path, progress: ProgressFile, *, saliency: bool):
        self.runtime = pipeline.runtime
        self._pipeline, self._config, self._out, self._progress = pipeline, config, out, progress
        self._saliency = saliency
        models = [model.sha256 for model in pipeline.models]
        self._settings = f"{__version__} {models} {saliency} {config.model_dump_json(include=_SETTINGS)}"
        self._under_same_id: list[Entry] = []  # the exams so far with the last one's patient ID, the latest first
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def outcomes(self, studies: dict[str, list[str]]) -> Iterator[_Outcome]:
        """A woman's exams must come together, in order. One study's reports are written while the next is analysed."""
        with self._writer:
            for uid, files in studies.items():
                yield self._outcome(uid, files)
            self._wait_for_writer()

    def _wait_for_writer(self) -> None:
        if self._writing:
            self._writing.result()

    def _outcome(self, uid: str, files: Sequence[str]) -> _Outcome:
        source = os.path.commonpath([Path(file).absolute().parent for file in files])
        try:
            made_from, study = fingerprint(map(Path, files), self._settings), open_study(files)
        except (OSError, UnreadableObjectError):
            note = "its files were removed or changed during the run"
            return _Outcome(Entry(uid, Identity(), StudyState.FAILED, note, 0, "", None), source, complete=False)
        ownership = decide(list(study))
        assert ownership.owner
        identity, stopped = ownership.owner.identity, obstacle(ownership, self._config.exclude)
        self._under_same_id = [each for each in self._under_same_id if each.identity.patient_id == identity.patient_id]
        priors = [
            Prior(each.identity.study_date, each.revision, each.findings)
            for each in self._under_same_id
            if is_earlier_exam(each.identity, than=identity)
        ]

        findings = self._stored(uid) if self._progress.is_finished(uid, made_from) else None
        if fresh := not findings or findings.change != compare(findings, identity, priors):
            analysis = failed_analysis(list(study), stopped.reason) if stopped else self._analyse(study, ownership)
            analysis = analysis.with_findings(change=compare(analysis.findings, identity, priors))
            findings = analysis.findings
        assert findings
        entry = _entry(study, ownership, stopped, findings)
        complete = entry.state == StudyState.SKIPPED or not (findings.failure or findings.failed_tasks)
        if fresh:
            self._wait_for_writer()
            # As at the node, a study that is held or kept out gets no report.
            context = Context(analysis, [] if stopped else ownership.headers, self._config.birads.report)
            self._writing = self._writer.submit(self._write, context, made_from if complete else None)
        if ownership.claimants:
            self._under_same_id.insert(0, entry)
        return _Outcome(entry, source, complete, fresh)

    def _stored(self, uid: str) -> Findings | None:
        try:
            return Findings.model_validate_json((self._out / uid / _RESULT).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def _analyse(self, study: Study, ownership: Ownership) -> Analysis:
        files = dict(zip(ownership.headers, study.values(), strict=True))
        try:
            return self._pipeline.analyse(files, with_saliency=self._saliency)
        except Exception as error:
            log.exception("Study %s: the analysis raised an error", ownership.headers[0].study_instance_uid)
            return failed_analysis(ownership.headers, f"an internal error ({describe(error)})", self._pipeline.models)

    def _write(self, context: Context, made_from: str | None) -> None:
        """The findings go last, so a folder that has them is whole. With no `made_from`, a rerun tries again."""
        uid = context.findings.study_instance_uid
        folder = self._out / uid
        self._progress.begin(uid)
        folder.mkdir(exist_ok=True)
        stale = [f"{name}.dcm" for kind in OutputKind for name in (kind, f"{kind}_[LR]-*")]
        for path in [path for pattern in (_RESULT, "saliency_*.png", *stale) for path in folder.glob(pattern)]:
            path.unlink()
        for output in build_outputs(context):
            (folder / f"{output.name}.dcm").write_bytes(output.content)
        if self._saliency:
            for image_uid, picture in context.analysis.pictures.items():
                header = context.header(image_uid)
                with_saliency(hang(picture, header)).save(folder / f"saliency_{header.label}.png")
        draft = folder / f"{_RESULT}.part"
        draft.write_text(context.findings.model_dump_json(indent=2) + "\n", encoding="utf-8")
        draft.replace(folder / _RESULT)
        if made_from:
            self._progress.finish(uid, made_from)


def _entry(study: Study, ownership: Ownership, stopped: Obstacle | None, findings: Findings) -> Entry:
    """Describe the study as the node would."""
    assert ownership.owner
    if stopped or not ownership.claimants:
        state, result = StudyState.HELD if stopped and stopped.needs_a_person else StudyState.SKIPPED, None
    else:
        state, result = StudyState.FAILED if findings.failure else StudyState.ANALYSED, findings
    identity = ownership.owner.identity
    usable = {each.sop_instance_uid: device_name(each) for each in ownership.headers if not each.reason}
    hers = (path for header, path in study.items() if header.identity == identity)
    return Entry(
        uid=findings.study_instance_uid,
        identity=identity,
        state=state,
        note=findings.failure or "",
        revision=1 if result else 0,
        device=cohort_table.device(usable, result) or ownership.headers[-1].station,
        findings=result,
        stated_age=None if known_birth_date(identity) and identity.study_date else stated_age(next(hers)),
    )
