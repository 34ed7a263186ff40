# @package _global_
# Weaker alone than ConvNeXt, but its errors are the least like the others'.
defaults:
  - wide
  - _self_

model:
  encoder: efficientnet_b0.ra_in1k
  encoder_stride: 32
optim:
  lr: 2.0e-3
  encoder_share: 0.25
