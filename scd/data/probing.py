"""Settling, from a few of a dataset's files, how all of its images are to be read."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from scd.config import DataConfig
from scd.data.pairs import Pair, evenly_spaced
from scd.errors import UserError
from scd.raster.files import RasterFile
from scd.raster.images import BandStack, ImageOptions, alpha_holds_data, colour_order, in_rgb_order

_EXAMPLES = 8


def image_options(pairs: Sequence[Pair], config: DataConfig, given: ImageOptions) -> ImageOptions:
    """`given` has what the layout, or a checkpoint, asks for."""
    return replace(
        given,
        bands=tuple(config.bands) if config.bands else None,
        nodata=config.nodata,
        # A layout with a rule of its own says where its fill is.
        find_fill=not given.nodata_needs_both_dates if config.find_fill is None else config.find_fill,
        scale=config.scale or (1, 1),
        offset=config.offset or (0, 0),
        alpha_is_data=_alpha_is_data(pairs, config.allow_network),
        allow_network=config.allow_network,
    )


def with_band_colours(options: ImageOptions, pairs: Sequence[Pair]) -> ImageOptions:
    """For a new network. Unless bands are chosen, red, green and blue come in that order, as encoders expect."""
    for pair in evenly_spaced(pairs, _EXAMPLES):
        with suppress(UserError), ExitStack() as held:
            files = [held.enter_context(RasterFile(Path(name), options.allow_network)) for name in pair.dates[0]]
            stored = BandStack(files, options, 0).colours
            if options.bands or in_rgb_order(stored) == stored:
                return replace(options, colours=stored)
            # As a choice of bands, so that files which declare nothing are taken to be stored like these.
            bands = tuple(index + 1 for index in colour_order(stored, in_rgb_order(stored)))
            return replace(options, bands=bands, colours=in_rgb_order(stored))
    return options


def _alpha_is_data(pairs: Sequence[Pair], allow_network: bool) -> bool:
    for name in (date[0] for pair in evenly_spaced(pairs, _EXAMPLES) for date in pair.dates):
        with suppress(UserError), RasterFile(Path(name), allow_network) as file:
            if file.alpha_band is not None and alpha_holds_data(map(file.read, file.grid.probes())):
                return True
    return False
