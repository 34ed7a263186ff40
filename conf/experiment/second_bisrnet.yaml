# @package _global_
# The paper's Bi-SRNet and recipe, three times. Give its lists of 2,375 and 593 pairs; see docs/models.md.
defaults:
  - override /data: second
  - override /model: bisrnet

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2

trainer:
  precision: fp32
compare: true
