# @package _global_
# Weaker alone than ConvNeXt, but its errors are the least like the others'.
model:
  encoder: efficientnet_b0.ra_in1k
  encoder_stride: 32
optim:
  encoder_share: 0.25
