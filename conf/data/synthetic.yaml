defaults:
  - base
  - _self_

layout: second
synthetic:
  pairs: 300
  size: 128
