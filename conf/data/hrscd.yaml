defaults:
  - base
  - _self_

layout: hrscd
