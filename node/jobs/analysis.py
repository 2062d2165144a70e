"""The analysis job: a claimed study's files go to the pipeline, and its outputs to the store and the ledger."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from mammography.change import compare
from mammography.errors import UnreadableObjectError
from mammography.findings import Analysis, failed_analysis
from mammography.images.header import Header, read_header
from mammography.ownership import Ownership, same_woman
from mammography.reports import OutputKind
from mammography.reports.build import Output, build_outputs
from mammography.reports.context import Context, Reference
from mammography.reports.gallery import pack
from mammography.stopwatch import Stopwatch
from node.config import Exclude
from node.jobs.changes import Changes
from node.jobs.faults import Machine
from node.jobs.gate import obstacle
from node.jobs.heartbeat import Heartbeat
from node.ledger import analyses, priors
from node.ledger.analyses import Job, Previous
from node.ledger.comparisons import EARLIER_VOID
from node.ledger.leases import LeaseLostError
from node.ledger.records import StoredFile
from node.ledger.states import Move
from node.logs import describe, log
from node.site import Site
from node.store import Store

Analyser = Callable[[Mapping[Header, Path], Stopwatch], Analysis]


class Analyst:
    """It takes analysis jobs. With no analyser, it only reports the studies whose attempts have run out."""

    def __init__(
        self,
        site: Site,
        heartbeat: Heartbeat,
        analyser: Analyser | None = None,
        self_test: Callable[[], object] | None = None,
    ) -> None:
        self._site, self._heartbeat, self._analyser = site, heartbeat, analyser
        self._machine = Machine(site.store, heartbeat, self_test)
        self._unrecorded: list[tuple[Job, str, bool]] = []  # early ends, kept until the ledger has them
        self._recording = threading.Lock()

    def work(self) -> bool:
        """Do one job. Returns False if there is none that this worker can take now. Threads may call this at once."""
        self._record_early_ends()
        with self._site.ledger.read() as connection:
            waiting = analyses.next_study(connection, exhausted=self._analyser is None)
        tested = bool(waiting and waiting.note) or self._machine.needs_test
        with self._machine.turn(alone=tested):
            self._record_early_ends()  # A failed test may end the worker.
            if (tested and not self._machine.in_order()) or not waiting:
                return False
            return self._claim_and_run(tested=tested)

    def _claim_and_run(self, *, tested: bool) -> bool:
        with self._site.ledger.write() as connection:
            job = analyses.claim(connection, self._heartbeat.name, exhausted=self._analyser is None, retries=tested)
        if not job:
            return False
        try:
            with self._heartbeat.keeping(job.lease):
                self._run(job)
        except LeaseLostError:
            self._unrecorded.append((job, "", False))
        except Exception as error:
            log.exception("Study %s: the analysis raised an error", job.study.uid)
            self._machine.needs_test = True
            counts = tested and not self._machine.is_to_blame(error, job)
            self._unrecorded.append((job, f"an error ({describe(error)})", counts))
        self._record_early_ends()
        return True

    def _record_early_ends(self) -> None:
        with self._recording:
            while self._unrecorded:
                self._record_early_end(*self._unrecorded[0])
                del self._unrecorded[0]

    def _record_early_end(self, job: Job, problem: str, counts: bool) -> None:
        with self._site.ledger.write() as connection:
            try:
                analyses.retry(connection, job, problem, counts=counts)
            except LeaseLostError:
                log.info("Study %s: this result is dropped, as the study changed or its lease ended", job.study.uid)
                if not counts:
                    analyses.forgive(connection, job)

    def _run(self, job: Job) -> None:
        site, watch = self._site, Stopwatch()
        with watch("total"):
            fresh = self._fresh_headers(job)
            with site.ledger.write() as connection:
                ownership, previous = analyses.review(connection, job, fresh)
            analysis = self._analysis(job, ownership, previous, watch)
            if not analysis:
                return
            with site.ledger.read() as connection:
                earlier, why_none = priors.to_compare(connection, job.study)
            analysis = analysis.with_findings(change=compare(analysis.findings, job.study.identity, earlier, why_none))
            context = Context(analysis, ownership.headers, site.config.birads.report, job.study.revision + 1)
            context = replace(context, predecessors=_predecessors(previous, context))
            with watch("report"):
                outputs, pictures = self._store_outputs(context)
        identity = context.identity if outputs else None
        result = analyses.Result(analysis.findings, identity, outputs, pictures, self._heartbeat.device, watch.seconds)
        try:
            with site.ledger.write() as connection:
                analyses.commit(connection, job, result, site.config.destinations)
        except LeaseLostError:  # after any other error the commit may have held, so the files stay
            site.store.remove(*(file.path for _, file in outputs), *filter(None, [pictures]))
            raise

    def _analysis(self, job: Job, ownership: Ownership, previous: Previous | None, watch: Stopwatch) -> Analysis | None:
        """Return what the next revision is to say, or None if the job has ended without one."""
        site, headers = self._site, ownership.headers
        changes = reissued = None
        if previous and previous.outputs and not job.study.reprocess:
            if not previous.revision.void:
                changes = Changes(site.store, previous, job.objects, headers)
            elif _must_be_reissued(site.store, job, ownership, previous):
                reissued = Analysis(previous.revision.findings)
        if not reissued and (ending := self._without_analysis(job, ownership, previous, changes)):
            self._close(job, *ending)
            return None
        if self._analyser and self._put_off_for_prior(job):
            return None
        if reissued:
            return reissued
        paths = (site.store.path(each.path or "removed") for each in job.objects)
        analysis = (self._analyser or _failure_report(job))(dict(zip(headers, paths, strict=True)), watch)
        if previous and changes and changes.repeated_by(analysis.findings):
            self._close(job, *_unchanged_ending(previous))
            return None
        return analysis

    def _put_off_for_prior(self, job: Job) -> bool:
        with self._site.ledger.read() as connection:
            seconds = priors.seconds_to_wait(connection, job.study, self._site.config)
        if seconds:
            with self._site.ledger.write() as connection:
                analyses.await_prior(connection, job, seconds)
        return bool(seconds)

    def _fresh_headers(self, job: Job) -> dict[int, Header]:
        """Parse the files again, so that a study gains from a newer release. Returns the headers that differ."""
        if not self._analyser:  # A failure is reported without touching the files.
            return {}
        fresh = {}
        for each in job.objects:
            if each.path and self._site.store.has(each.path):
                try:
                    header = read_header(self._site.store.path(each.path))
                except UnreadableObjectError:  # if its pixels are needed, the findings will say so
                    continue
                if header != each.header:
                    fresh[each.id] = header
        return fresh

    def _without_analysis(
        self, job: Job, ownership: Ownership, previous: Previous | None, changes: Changes | None
    ) -> tuple[Move, str] | None:
        """Say how the job ends, if that is known before the networks run."""
        if not job.objects:
            return Move.SKIP, "every object has moved to another study"
        if found := obstacle(ownership, Exclude() if job.study.reprocess else self._site.config.exclude):
            if found.needs_a_person:
                return Move.HOLD, f"{found.reason}; send corrected images or a rejection note, or release it"
            return Move.SKIP, found.reason
        if previous and not (previous.outputs or ownership.claimants or job.study.reprocess):
            return Move.SKIP, "the study has no mammogram"
        if previous and changes and changes.need_no_analysis():
            return _unchanged_ending(previous)
        if _lacks_images(job, ownership):
            result_holds = previous and previous.outputs and not previous.revision.void
            how = _unchanged_ending(previous)[0] if previous and result_holds else Move.FAIL
            return how, "retention has removed some of its images; send the whole study again"
        return None

    def _close(self, job: Job, how: Move, note: str) -> None:
        with self._site.ledger.write() as connection:
            analyses.close(connection, job, how, note)

    def _store_outputs(self, context: Context) -> tuple[list[tuple[str, StoredFile]], str | None]:
        """Write the outputs and the console's pictures, each while the next is being built. An error leaves none."""
        store, written = self._site.store, []

        def store_output(output: Output) -> tuple[str, StoredFile]:
            file = store.write_output(output.header, output.content)
            written.append(file.path)
            return output.kind, file

        def store_pictures() -> str:
            written.append(path := store.write(pack(context), ".zip"))
            return path

        try:
            with ThreadPoolExecutor(4) as pool:
                pictures = pool.submit(store_pictures) if context.analysis.pictures else None
                return list(pool.map(store_output, build_outputs(context))), pictures.result() if pictures else None
        except Exception:
            store.remove(*written)
            raise


def _lacks_images(job: Job, ownership: Ownership) -> bool:
    """Say whether retention has removed an image that an analysis might need."""
    return any(not (each.path or header.reason) for each, header in zip(job.objects, ownership.headers, strict=True))


def _must_be_reissued(store: Store, job: Job, ownership: Ownership, previous: Previous) -> bool:
    """The last revision's figures must serve again if only its comparison is void, and its images are gone."""
    if previous.revision.void != EARLIER_VOID or ownership.conflict or not _lacks_images(job, ownership):
        return False
    return Changes(store, previous, job.objects, ownership.headers).same_images


def _failure_report(job: Job) -> Analyser:
    failure = f"all {analyses.MAX_ATTEMPTS} attempts failed, the last because of this: {job.study.note}"
    return lambda files, _: failed_analysis(list(files), failure)


def _unchanged_ending(previous: Previous) -> tuple[Move, str]:
    findings = previous.revision.findings
    note = findings.failure or f"nothing that matters has changed since revision {previous.revision.number}"
    return analyses.ending(findings, has_outputs=True), note


def _predecessors(previous: Previous | None, context: Context) -> Sequence[tuple[OutputKind, Reference]]:
    """A report points to an earlier one of the same woman or the same images, and never to a stranger's."""
    if not (previous and previous.revision.identity and context.sources):
        return ()
    shared = previous.revision.images & {each.sop_instance_uid for each in context.sources}
    if not (shared or same_woman(previous.revision.identity, context.identity)):
        return ()
    return [
        (OutputKind(each.kind), Reference(each.header.series_instance_uid, each.header.sop_class_uid, each.uid))
        for each in previous.outputs
        if each.kind
    ]
