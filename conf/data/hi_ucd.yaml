defaults:
  - base
  - _self_

layout: hi_ucd
