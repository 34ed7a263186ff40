# @package _global_
defaults:
  - samples_pyramid_base
  - _self_

# The recipe was chosen with the wide decoder.
model:
  width: 48
  self_attention: true
  cross_attention: true
