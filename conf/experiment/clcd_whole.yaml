# @package _global_
# The last step after `experiment=clcd out=runs/clcd`: its ordered member goes on from crops to whole pairs.
defaults:
  - clcd/ordered
  - _self_
  - override /data: binary
  - override /model: pyramid_small

init: runs/clcd/2_experiment-clcd-ordered/best.pt
seed: 0
augment:
  crop: null
optim:
  lr: 6.0e-4
trainer:
  batch_size: 4
  steps: 900
  epochs: 3
