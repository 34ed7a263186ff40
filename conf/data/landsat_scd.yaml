defaults:
  - base
  - _self_

layout: landsat_scd
# No-data only where both dates are white.
nodata: 255
# The download's augmented copies.
exclude: (?i)rotate|crop|zhedang
# It has 12 places, and a random split puts each of them on every side.
place: _(\d+)[^_]*$
ratios: [6, 2, 2]
