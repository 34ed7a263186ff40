# @package _global_
# Our best on CLCD: an ensemble of three small pyramids that err in different ways. See docs/models.md.
defaults:
  - override /data: binary
  - override /model: pyramid_small

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +experiment/clcd: half,full,ordered
