defaults:
  - adamw
  - _self_

lr: 2.0e-3
warmup: 0.05
encoder_share: 0.25
