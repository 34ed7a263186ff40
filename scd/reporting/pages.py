"""Self-contained HTML pages. Everything that users named is escaped."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from scd.legend import UNKNOWN, Legend
from scd.outputs.writing import write_text
from scd.reporting.pictures import shrink
from scd.terminal import amount, percent

_THUMBNAIL_SIDE = 256
_COMMONEST_CHANGES = 20


def write_page(path: Path, template: str, legend: Legend | None, **values: Any) -> None:
    """Fill a template into one HTML file that needs no other."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "amount": amount,
        "count": "{:,}".format,
        "data_url": _picture_url,
        "svg_url": _svg_url,
    }
    if legend:
        css = [f"#{colour.tobytes().hex()}" for colour in legend.palette]
        values |= {"colours": dict(zip(legend.names, css, strict=False)), "unlabelled_colour": css[UNKNOWN]}
    write_text(path, environment.get_template(f"{template}.html.jinja").render(**values))


def commonest_changes(names: Sequence[str], from_to: Any) -> list[tuple[str, str, float]]:
    """From a K x K table of pixels: each change and its share. `names` begin with "unchanged"."""
    shares = np.array(from_to) / (np.sum(from_to) or 1)
    changes = [(names[before + 1], names[after + 1], shares[before, after]) for before, after in np.argwhere(shares)]
    return sorted(changes, key=lambda change: -change[2])[:_COMMONEST_CHANGES]


def _picture_url(picture: np.ndarray, is_photo: bool, side: int | None = _THUMBNAIL_SIDE) -> str:
    kind, file = "jpeg" if is_photo else "png", io.BytesIO()
    Image.fromarray(shrink(picture, side) if side else picture).save(file, kind, quality=85)
    return _url(kind, file.getvalue())


def _svg_url(svg: bytes) -> str:
    return _url("svg+xml", svg)


def _url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
