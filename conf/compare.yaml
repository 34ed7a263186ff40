defaults:
  - common
  - _self_
  - tracker: wandb

runs: null
baseline: null
score: null
profile: false
out: null

hydra:
  help:
    header: |
      Group runs by what differs between them, and say which differences are real.

        scd compare runs=DIR [baseline=model.cross_attention=false] [profile=true] [out=DIR]
