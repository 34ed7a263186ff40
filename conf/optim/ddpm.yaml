defaults:
  - adamw
  - _self_

lr: 3.0e-3
warmup: 0.05
