"""From two images, scenes or folders to maps, polygons, areas and a page."""

from pathlib import Path
from typing import Any

from scd.config import PredictConfig
from scd.errors import UserError
from scd.inference.predictor import Predictor
from scd.outputs.writing import staged_folder
from scd.raster.writing import MAPS
from scd.reporting.changes import CHANGE_FILES, report_changes, say_where
from scd.scenes.mapper import Mapper
from scd.scenes.plan import make_plan
from scd.scenes.polygons import GEOJSON, POLYGONS

_OUTPUTS = [
    *(f"{name}{suffix}" for name in MAPS for suffix in ("", ".png", ".tif", ".tif.aux.xml")),
    POLYGONS,
    GEOJSON,
    *CHANGE_FILES,
]


def predict(config: PredictConfig) -> dict[str, Any]:
    """Returns what `summary.json` holds."""
    if config.checkpoint is None:
        raise UserError("Give checkpoint=FILE, such as a run's best.pt.")
    with staged_folder(config.out, Path("predictions"), config.plain(), _OUTPUTS) as (folder, stage):
        predictor = Predictor.load(config.checkpoint, config.device, config.precision, config.flips, config.threshold)
        plan = make_plan(config, predictor.description)
        with plan.block_cache():
            mapper = Mapper(config, predictor, plan, stage)
            mapper.run()
            context = {"polygons": mapper.polygons.count, "uncertainty": config.uncertainty, **predictor.context}
            summary = report_changes(stage, mapper.findings, mapper.close_ups(), context, config)
    say_where(folder, summary)
    return summary
