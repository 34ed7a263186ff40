# @package _global_
defaults:
  - override /loss: pyramid
  - override /augment: pyramid_small
  - override /optim: pyramid_small
  - override /trainer: pyramid

model:
  name: pyramid_small
  encoder: convnext_atto.d2_in1k
  pretrained: true
  encoder_stride: 16
  downscale: auto
  half_turn: auto
  upsample_patches: true
  drop_path: 0.0
  width: 32
  self_attention: false
  cross_attention: false
