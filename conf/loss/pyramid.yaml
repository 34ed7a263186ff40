defaults:
  - published
  - _self_

balanced_change: false
dice: 1
deep_supervision: 0.4
