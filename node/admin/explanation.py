"""Where a study is, why, and what to do about it, in sentences."""

import time
from collections.abc import Sequence

from node.admin.holdings import DeliveryProblem, Holding
from node.admin.worklist import StudySummary
from node.ledger import analyses, roster
from node.ledger.database import Connection
from node.ledger.records import Study
from node.ledger.states import Queue, StudyState


def about_results(summary: StudySummary, problems: Sequence[DeliveryProblem], held: Sequence[Holding]) -> list[str]:
    """Say whether the study's result is current, and where it has gone."""
    sentences = []
    if summary.outdated:
        sentences.append(f"The result shown is an earlier one, revision {summary.revision}, and may be replaced.")
    elif summary.delivery == "not sent":
        why = summary.delivery_note or "no destination asked for them"
        sentences.append(f"The outputs were not sent, as {why}. Resend sends them.")
    elif summary.delivery:
        sentences.append(f"Delivery: {summary.delivery}.")
    sentences += [f"{each.destination}: {each.cause}." for each in problems]
    if holders := sorted({each.destination for each in held if each.must_be_removed}):
        sentences.append(f"A result that no longer holds has gone to {', '.join(holders)}, and must be removed there.")
    return sentences


def whereabouts(connection: Connection, study: Study, summary: StudySummary) -> str:
    """Say where the study is in its analysis."""
    wait = max(0, study.not_before - time.time())
    match study.state:
        case StudyState.RECEIVING:
            return f"It is waiting for more images, and will be analysed in {wait:.0f} s if none come."
        case StudyState.QUEUED if study.awaits_prior:
            return f"It is waiting for her last exam, to compare with, for at most {wait:.0f} s more."
        case StudyState.QUEUED:
            queue = Queue.DELIVER if study.attempts >= analyses.MAX_ATTEMPTS else Queue.ANALYSE
            served = any(queue in each.queues and not each.problem for each in roster.alive(connection))
            waiting = "It is waiting for a worker." if served else f"No {queue} worker can take it: run `check`."
            return f"{waiting} Its last try ended early: {study.note}." if study.note else waiting
        case StudyState.ANALYSING:
            return f"Worker {study.lease_worker} is analysing it."
        case StudyState.ANALYSED:
            done = (
                "Part of its analysis failed; reprocess it to try again."
                if summary.partial
                else "It has been analysed."
            )
            return f"{done} Since then: {study.note}." if study.note else done
        case StudyState.FAILED:
            remedy = "Send usable images, or reprocess it."
            return f"Its analysis failed: {study.note}. This is not a negative result. {remedy}"
        case StudyState.SKIPPED:
            return f"It was not analysed: {study.note}."
        case StudyState.HELD:
            return f"It is held: {study.note}."
        case StudyState.WITHDRAWN:
            return "It has been withdrawn, so it is neither sent nor offered. Only reinstating it undoes that."
