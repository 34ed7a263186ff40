defaults:
  - adamw
  - _self_

lr: 2.0e-3
weight_decay: 0.05
warmup: 0.05
encoder_share: 0.1
