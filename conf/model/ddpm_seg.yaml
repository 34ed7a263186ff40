# @package _global_
defaults:
  - override /loss: ddpm
  - override /augment: ddpm
  - override /optim: ddpm
  - override /trainer: ddpm

model:
  name: ddpm_seg
  unet: null
  pretrained: true
  timesteps: [50, 150, 250]
  blocks: null
  members: 10
