# @package _global_
# Our best on CLCD: three small pyramids that err in different ways. clcd_whole finishes the last. See docs/models.md.
defaults:
  - override /data: binary
  - override /model: pyramid_small

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      +experiment/clcd: efficientnet,full,ordered
