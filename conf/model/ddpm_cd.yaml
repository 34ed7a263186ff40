# @package _global_
defaults:
  - override /loss: ddpm
  - override /augment: ddpm
  - override /optim: ddpm
  - override /trainer: ddpm

model:
  name: ddpm_cd
  unet: null
  pretrained: true
  # The paper's 50, 100 and 400, which are of 2000.
  timesteps: [25, 50, 200]
  blocks: null
  width: 32
