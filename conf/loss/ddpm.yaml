defaults:
  - published
  - _self_

consistency: false
balanced_change: false
