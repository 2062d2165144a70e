"""Load a site's classifier, test it, and give it a card whose hash covers its files."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from models.cards import CARD, Card, ModelError, complaints
from models.external.classifier import ExternalClassifier
from models.external.onnx_model import OnnxClassifier, OnnxDescription
from models.external.python_class import ClassClassifier, absolute_reference
from models.external.trial import simulated_breast
from models.runtime import Runtime


def load_class(reference: str, runtime: Runtime) -> tuple[Card, ExternalClassifier]:
    """A class that is named without a card has no thresholds."""
    reference = absolute_reference(reference, Path.cwd())
    with _as_model_error(reference):
        classifier = ClassClassifier(reference, runtime)
        _run_once(classifier)
        stated = classifier.attributes.model_dump(include={"name", "version", "credit"})
        sha256 = _digest(classifier.files, reference.rpartition(":")[2])
        return Card(task="birads", architecture="python", python=reference, sha256=sha256, **stated), classifier


def load_folder(folder: Path, card: Card, runtime: Runtime) -> tuple[Card, ExternalClassifier]:
    classifier: ExternalClassifier
    if card.python:
        found, classifier = load_class(absolute_reference(card.python, folder), runtime)
        changes = {"sha256": found.sha256, "python": found.python}
    else:
        with _as_model_error(folder / CARD, "onnx"):
            description = OnnxDescription.model_validate(card.onnx)
            changes = {"sha256": _digest(description.files(folder))}
            classifier = OnnxClassifier(folder, description, runtime)
            _run_once(classifier)
    if card.sha256 not in ("", changes["sha256"]):
        raise ModelError(
            f"{folder}: the classifier's files have changed since its thresholds were set. Restore them, or remove "
            f"sha256, settings and performance from {CARD} and run `recalibrate`."
        )
    return card.model_copy(update=changes), classifier


def _run_once(classifier: ExternalClassifier) -> None:
    classifier.logits({name: classifier.encode(view) for name, view in simulated_breast().items()})


def _digest(files: Sequence[Path], name: str = "") -> str:
    """For a single ONNX file this is what sha256sum prints."""
    digest = hashlib.sha256(name.encode())
    for path in files:
        for file in sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]:
            with file.open("rb") as content:
                hashlib.file_digest(content, lambda: digest)
    return digest.hexdigest()


@contextmanager
def _as_model_error(source: object, *section: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ModelError(f"{source}: {complaints(error, *section)}") from error
    except Exception as error:  # A site's code, and ONNX Runtime, may raise anything.
        kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
        raise ModelError(f"{source}: {kind}{error}") from error
