defaults:
  - published
  - _self_

crop: 128
