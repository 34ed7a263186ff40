# @package _global_
# Our candidate for SECOND, three times, with a batch and a schedule for one GPU; see docs/models.md.
defaults:
  - override /data: second
  - override /model: pyramid_base

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2

optim:
  lr: 1.0e-3
  encoder_share: 0.1
trainer:
  epochs: 100
  batch_size: 8
  ema: 0.999
compare: true
