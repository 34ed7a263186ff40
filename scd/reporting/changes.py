"""A prediction's tables and page."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely

from scd.config import PredictConfig, as_list
from scd.legend import UNKNOWN, Legend
from scd.outputs.writing import write_json
from scd.raster.dates import Patch
from scd.raster.geometry import LONGITUDE_LATITUDE, reprojected, to_ground
from scd.reporting.formats import write_csv
from scd.reporting.pages import commonest_changes, write_page
from scd.reporting.pictures import display_image
from scd.scenes.findings import Findings
from scd.scenes.overview import CloseUp, Overview, UncertainRegion
from scd.terminal import amount, percent, print_table, say

SUMMARY_VERSION = 1
_TABLE, _PAIRS, _PAGE, _SUMMARY = CHANGE_FILES = "from_to.csv", "pairs.csv", "map.html", "summary.json"
_CLOSE_UP_SIDE = 256
_MAGENTA = 255, 0, 200


def report_changes(
    folder: Path, findings: Findings, close_ups: Iterable[CloseUp], context: dict[str, Any], config: PredictConfig
) -> dict[str, Any]:
    """Returns what `summary.json` holds."""
    summary = {"version": SUMMARY_VERSION, **findings.summary(), **context, "pairs": findings.pairs}
    classes, legend = summary["classes"], findings.legend
    rows = ([name, *np.round(row, 4).tolist()] for name, row in zip(classes, summary["from_to"], strict=True))
    write_csv(folder / _TABLE, [f"from \\ to ({findings.unit})", *classes], rows)
    if findings.pairs[0]["name"]:
        write_csv(folder / _PAIRS, list(findings.pairs[0]), (list(pair.values()) for pair in findings.pairs))
    write_page(
        folder / _PAGE,
        "map",
        legend,
        dates=[as_list(paths)[0].name for paths in (config.before, config.after)],
        summary=summary,
        views=[_layers(overview, legend) for _, overview in findings.overviews],
        doubts=[_close_up(*one) for one in close_ups],
    )
    write_json(folder / _SUMMARY, summary)
    return summary


def say_where(folder: Path, summary: dict[str, Any]) -> None:
    """The changed area, its commonest kinds, and where the files are."""
    changed, unit = summary["changed"], summary["unit"]
    share = percent(changed / summary["mapped"])
    extent = f"{amount(changed)} of {amount(summary['mapped'])} {unit} ({share}%)"
    say(f"\nChanged: {extent}, in {summary['polygons']:,} polygons", "bold")
    if summary["nodata"]:
        say(f"Another {amount(summary['nodata'])} {unit} are no-data, fill, masked or outside the area of interest.")
    if changes := commonest_changes(["", *summary["classes"]], summary["from_to"])[:8]:
        print_table(["from", "to", unit], ([before, after, amount(part * changed)] for before, after, part in changes))
    say(f"Maps, polygons and tables: {folder}\nPage: {folder / _PAGE}")


def _layers(overview: Overview, legend: Legend) -> dict[str, Any]:
    label1, label2, _, uncertainty = overview.maps
    nodata = label1 == UNKNOWN
    opacity = ((label1 > 0) & ~nodata) * np.uint8(255)
    doubt = np.empty((*nodata.shape, 4), np.uint8)
    doubt[..., :3], doubt[..., 3] = _MAGENTA, np.where(nodata, 0, (uncertainty // 5 * 25.5).clip(max=255))
    return {
        "name": overview.name,
        "step": overview.step,
        "ratio": label1.shape[1] / label1.shape[0],
        "images": [display_image(image, nodata) for image in overview.images],
        "classes": [np.dstack([legend.palette[ids], opacity]) for ids in (label1, label2)],
        "uncertainty": doubt,
    }


def _close_up(doubt: UncertainRegion, patch: Patch) -> dict[str, Any]:
    row, column, height, width = doubt.window
    zoom = _CLOSE_UP_SIDE / max(height, width)
    near = shapely.clip_by_rect(doubt.shape, column - 9, row - 9, column + width + 9, row + height + 9)
    rings = [
        ((shapely.get_coordinates(ring) - (column, row)) * zoom).astype(np.int32)
        for ring in shapely.get_rings(shapely.get_parts(near))
    ]
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    pictures = [cv2.resize(display_image(image, patch.nodata), size) for image in patch[:2]]
    point, grid = doubt.shape.point_on_surface(), doubt.grid
    place = f"row {point.y:.0f}, column {point.x:.0f}"
    if grid.is_on_ground:
        point = reprojected(to_ground(point, grid), grid.crs, LONGITUDE_LATITUDE)
        place = f"{abs(point.y):.5f}° {'NS'[point.y < 0]}, {abs(point.x):.5f}° {'EW'[point.x < 0]}"
    return {
        "region": doubt,
        "place": place,
        "pictures": [cv2.polylines(picture, rings, True, _MAGENTA, 1, cv2.LINE_AA) for picture in pictures],
    }
