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

model:
  downscale: 1
augment:
  crop: null
  # A fifth of SECOND has changed, which is no longer rare.
  warp: 0
  mix: 0.5
optim:
  lr: 1.0e-3
trainer:
  epochs: 100
  steps: null
  freeze_norms: 0.4
  ema: 0.999
compare: true
