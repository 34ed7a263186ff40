# @package _global_
# What the members share: a wider decoder with attention, on crops of one size.
model:
  width: 48
  self_attention: true
  cross_attention: true
augment:
  final_crop: null
