# @package _global_
# Samples show few pixels and no boundaries, and their network is for their own two scenes.
model:
  half_turn: true
  drop_path: 0.2
loss:
  dice: 1
  outlines: 1
augment:
  crop: 64
  on_change: 0
  warp: 0
  paste: 0
  patchwork: 1
  swap_dates: false
  colour_jitter: 0.1
  brightness_jitter: 0
optim:
  lr: 2.0e-3
  encoder_share: 0.3
trainer:
  steps: 500
  # So few held-out samples would choose an epoch and a threshold by chance.
  epochs: 1
  tune_threshold: false
