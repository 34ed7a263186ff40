# @package _global_
# A small Bi-SRNet from scratch on made-up pairs: no download, no account.
defaults:
  - override /data: synthetic
  - override /optim: adamw

model:
  encoder: resnet10t
  pretrained: false
trainer:
  epochs: 14
preview: true
