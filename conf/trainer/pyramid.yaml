defaults:
  - default
  - _self_

epochs: 40
batch_size: 4
ema: 0.99
tune_threshold: true
