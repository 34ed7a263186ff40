# @package _global_
# It knows which date is the earlier, and its encoder stays nearer to ImageNet's.
augment:
  swap_dates: false
optim:
  lr: 3.0e-3
  encoder_share: 0.04
seed: 2
