# @package _global_
defaults:
  - bisrnet@model
  - _self_

model:
  name: sscdl
  self_attention: false
  cross_attention: false
loss:
  consistency: false
