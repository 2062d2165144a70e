"""A model on disk: a folder with `card.yaml`, and `weights.safetensors` unless the card names other files."""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator
from safetensors.torch import load, save
from torch import nn

from mammography.findings import Model, Performance, TaskName

SHIPPED = Path(__file__).with_name("weights")
CARD, WEIGHTS = "card.yaml", "weights.safetensors"
SEEN, RECALIBRATED = "seen.txt", "recalibrated.txt"  # the studies behind the weights, and behind later thresholds


class ModelError(ValueError):
    """A model that must not be used."""


class Card(BaseModel):
    format_version: Literal[1] = 1
    task: TaskName
    name: str = Field(pattern=r"^[A-Za-z0-9._-]{1,32}$")  # it is written into DICOM
    version: str = Field(pattern=r"^[A-Za-z0-9._-]{1,16}$")
    architecture: str
    sha256: str = ""  # of the weights
    onnx: dict[str, Any] | None = None  # how to run the file, if the architecture is onnx
    python: str | None = None  # the class, if the architecture is python
    trained_steps: int | None = Field(default=None, gt=0)  # None only for those two
    command: str = ""
    data: str = ""
    credit: str = ""
    settings: dict[str, float] = {}
    performance: Performance | None = None  # of a BI-RADS model, at these settings
    figures: dict[str, Any] = {}
    limits: list[str] = []

    @field_validator("version", mode="before")
    @classmethod
    def _whole_number_as_text(cls, version: object) -> object:
        """Other numbers need quotes, as YAML reads 1.10 as 1.1."""
        return str(version) if type(version) is int else version

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for kind in ("onnx", "python"):
            if (self.architecture == kind) != bool(getattr(self, kind)):
                raise ValueError(f"the key {kind} and 'architecture: {kind}' go together")
        if not (self.brought or self.trained_steps):
            raise ValueError("trained_steps is missing")
        return self

    @property
    def brought(self) -> bool:
        """Say whether it describes a site's own classifier, and not one of our networks."""
        return bool(self.onnx or self.python)

    @property
    def identity(self) -> Model:
        """The hash covers the settings as well as the weights, since a threshold changes results as much."""
        parts = [self.sha256, self.settings, *([self.onnx] if self.onnx else [])]
        digest = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
        return Model(task=self.task, name=self.name, version=self.version, sha256=digest, performance=self.performance)


def new_version() -> str:
    return f"{datetime.now():%Y.%m.%d.%H%M}"


def complaints(error: ValidationError, *section: str) -> str:
    """Name each wrong key, with what is wrong with it."""
    remedies = {"missing": "this key is needed", "extra_forbidden": "unknown key", "string_type": "put it in quotes"}
    lines = []
    for each in error.errors():
        key = ".".join(map(str, (*section, *each["loc"])))
        remedy = remedies.get(each["type"], each["msg"].removeprefix("Value error, "))
        lines.append(f"{key}: {remedy}" if key else remedy)
    return "; ".join(lines)


def read_card(folder: Path, task: str) -> Card:
    try:
        card = Card.model_validate(yaml.safe_load((folder / CARD).read_bytes()))
    except OSError as error:
        raise ModelError(f"{folder} holds no trained model: name a folder that has a {CARD}. {error}") from error
    except yaml.YAMLError as error:
        raise ModelError(f"{folder / CARD} is not YAML: {error}") from error
    except ValidationError as error:
        raise ModelError(f"{folder / CARD}: {complaints(error)}") from error
    if card.task != task:
        raise ModelError(f"{folder} holds a {card.task} model, not a {task} one")
    return card


def write_card(folder: Path, card: Card) -> None:
    content = {key: value for key, value in card.model_dump(mode="json").items() if value is not None}
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=110)
    (folder / CARD).write_text(text, encoding="utf-8")


def load_network(folder: Path, card: Card, architectures: dict[str, Any]) -> Any:
    if card.architecture not in architectures:
        raise ModelError(f"{folder / CARD}: the architecture {card.architecture!r} is not one of {list(architectures)}")
    content = (folder / WEIGHTS).read_bytes() if (folder / WEIGHTS).is_file() else b""
    if hashlib.sha256(content).hexdigest() != card.sha256:
        raise ModelError(f"{folder / WEIGHTS} is missing, or is not the file that its card describes")
    network = architectures[card.architecture]()
    network.load_state_dict(load(content))
    return network.eval()


def save_model(folder: Path, network: nn.Module, card: Card) -> None:
    """Kernels and matrices are stored at half precision, which is finer than their training could set them."""
    state = network.state_dict().items()
    content = save({name: (value.half() if value.dim() > 1 else value).cpu().contiguous() for name, value in state})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(content)
    write_card(folder, card.model_copy(update={"sha256": hashlib.sha256(content).hexdigest()}))


def study_token(study_instance_uid: str) -> str:
    return hashlib.sha256(study_instance_uid.encode()).hexdigest()[:20]


def seen_studies(folder: Path | None, lists: Iterable[str] = (SEEN, RECALIBRATED)) -> set[str]:
    """Return the tokens of the studies that a model was trained or tuned on, whose patients evaluation leaves out."""
    paths = [folder / name for name in lists] if folder else []
    return {token for path in paths if path.exists() for token in path.read_text().split()}


def write_seen(folder: Path, study_instance_uids: Iterable[str], start: Path | None) -> None:
    (folder / SEEN).write_text("\n".join(sorted({*map(study_token, study_instance_uids), *seen_studies(start)})))
