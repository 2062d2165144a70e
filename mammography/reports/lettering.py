"""Lines of text as a picture, wrapped to a width."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from mammography.reports.marks import Colour

WHITE: Colour = (240, 240, 240)
GREY: Colour = (170, 176, 184)
_LEADING = 1.35


@dataclass(frozen=True)
class Line:
    """A line with no text takes up no room."""

    text: str
    size: int
    colour: Colour = WHITE
    bold: bool = False


def lettered(lines: Sequence[Line], width: int, background: Colour, *, centred: bool = False) -> Image.Image:
    rows = [(row, line) for line in lines for row in _wrapped(line, width)]
    block = Image.new("RGB", (width, sum(round(_LEADING * line.size) for _, line in rows)), background)
    pen, top = ImageDraw.Draw(block), 0
    for row, line in rows:
        pen.text(
            (width // 2 if centred else 0, top),
            row,
            line.colour,
            _font(line.size, line.bold),
            "ma" if centred else "la",
        )
        top += round(_LEADING * line.size)
    return block


def _wrapped(line: Line, width: int) -> list[str]:
    font, rows, left = _font(line.size, line.bold), [], 0.0
    for word in line.text.replace("mm2", "mm²").split():
        length = font.getlength(f" {word}")
        if length > left:
            rows.append(word)
            left = width - font.getlength(word)
        else:
            rows[-1] += f" {word}"
            left -= length
    return rows


@cache
def _font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(
        Path(matplotlib.get_data_path(), "fonts", "ttf", name), size, layout_engine=ImageFont.Layout.BASIC
    )
