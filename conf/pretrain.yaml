defaults:
  - common
  - data: second
  - optim: adamw
  - trainer: default
  - tracker: wandb
  - _self_

# Small enough for two cores.
unet:
  widths: [16, 32, 64, 96]
  layers: 1
augment:
  turns_and_flips: true
  crop: 64
  transforms: []
optim:
  warmup: 0.02
trainer:
  epochs: 100
  batch_size: 16
  clip_norm: 1
  ema: 0.995

out: null
seed: 0
resume: null

hydra:
  help:
    header: |
      Train a denoising U-Net on unlabelled images, for model=ddpm_scd, ddpm_cd and ddpm_seg.

        scd pretrain data.root=DIR out=DIR
        scd pretrain resume=DIR
