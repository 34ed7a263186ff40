# @package _global_
# At full size, for small objects. The encoder's last stage lets it see as far as the others.
defaults:
  - wide
  - _self_

model:
  downscale: 1
  half_turn: true
  encoder_stride: 32
  drop_path: 0.15
augment:
  crop: 256
optim:
  lr: 1.5e-3
  encoder_share: 0.1
trainer:
  batch_size: 4
  steps: 4400
  epochs: 3
  ema: 0.998
