"""One self-contained HTML page, and the same figures as JSON."""

import base64
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mammography.arrays import Array
from mammography.findings import Model


def plain(value: Any) -> Any:
    """Convert a value for JSON, to three significant figures. What could not be computed is null."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float):
        return float(f"{value:.3g}") if math.isfinite(value) else None
    return value


@dataclass
class Section:
    title: str
    about: str
    figures: dict[str, Any] = field(default_factory=dict)  # the headline ones, which go on the model card
    details: dict[str, Any] = field(default_factory=dict)
    pictures: list[tuple[str, str]] = field(default_factory=list)

    @contextmanager
    def plot(self, caption: str, x: str, y: str) -> Iterator[Axes]:
        figure = Figure((4.2, 3.6), layout="constrained")
        axes = figure.add_subplot(xlabel=x, ylabel=y)
        axes.spines[["top", "right"]].set_visible(False)
        yield axes
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False, fontsize="small")
        buffer = BytesIO()
        figure.savefig(buffer, format="png", dpi=120)
        self.pictures.append((caption, base64.b64encode(buffer.getvalue()).decode()))

    def show(self, caption: str, pixels: Array) -> None:
        buffer = BytesIO()
        PIL.Image.fromarray(pixels).save(buffer, "png")
        self.pictures.append((caption, base64.b64encode(buffer.getvalue()).decode()))


def write_report(folder: Path, model: Model, sections: Sequence[Section]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    figures = {
        section.title: {"about": section.about} | plain(section.figures | section.details) for section in sections
    }
    (folder / f"{model.task}.json").write_text(
        json.dumps({"model": model.model_dump(), "sections": figures}, indent=2) + "\n"
    )
    pages = jinja2.Environment(loader=jinja2.PackageLoader("models.evaluation", "."), autoescape=True)
    page = pages.get_template("report.html").render(model=model, sections=sections, plain=plain)
    (folder / f"{model.task}.html").write_text(page, encoding="utf-8")
    return folder / f"{model.task}.html"
