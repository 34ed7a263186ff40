"""Recognising a pair by its pixels, whatever its name, file format or orientation.

Checkpoints store these, so the result for a given pair must never change.
"""

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from scd.raster.orientation import ORIENTATIONS, pixel_bytes

_GLANCE_STEP = 37


def fingerprint(image1: np.ndarray, image2: np.ndarray, key: str) -> str:
    """Equal for copies of a pair that are flipped, turned, or have their dates swapped.

    Unrelated tiles can be of one single colour, so such a pair is known by its `key` as well.
    """
    images = pixel_bytes(image1), pixel_bytes(image2)
    name = key.encode(errors="replace") if all(map(_is_one_colour, images)) else b""
    return xxh3_64_hexdigest(b"".join(sorted(map(_digest, images))) + name)


def _digest(pixels: np.ndarray) -> bytes:
    """The hash of the orientation that sorts first. A glance at a few pixels usually rules out seven."""
    views = [orientation.view(pixels) for orientation in ORIENTATIONS]
    glances = [(view.shape, view[::_GLANCE_STEP, ::_GLANCE_STEP].tobytes()) for view in views]
    first = min(glances)
    candidates = [one for one, glance in zip(ORIENTATIONS, glances, strict=True) if glance == first]
    return str(first[0]).encode() + min(xxh3_128_digest(one.apply(pixels).data) for one in candidates)


def _is_one_colour(pixels: np.ndarray) -> bool:
    return bool((pixels[0] == pixels[0, 0]).all() and (pixels == pixels[0]).all())
