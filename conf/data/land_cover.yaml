defaults:
  - base
  - _self_

layout: land_cover
