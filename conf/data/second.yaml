defaults:
  - base
  - _self_

layout: second
