# @package _global_
# The last step after `experiment=clcd out=runs/clcd`: its ordered member goes on from crops to whole pairs.
defaults:
  - override /data: binary
  - override /model: pyramid_small

init: runs/clcd/2_experiment-clcd-ordered/best.pt
augment:
  crop: null
  swap_dates: false
optim:
  lr: 6.0e-4
  encoder_share: 0.04
trainer:
  batch_size: 4
  steps: 900
  epochs: 3
