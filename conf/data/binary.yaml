defaults:
  - base
  - _self_

layout: binary
