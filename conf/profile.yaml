defaults:
  - common
  - _self_
  # Unused, but a model may choose them.
  - loss: null
  - augment: null
  - optim: null
  - trainer: null
  - model: bisrnet

checkpoint: null
size: 512
classes: 6
bands: 3
device: auto
precision: auto
out: null

hydra:
  help:
    header: |
      Measure a network's parameters, GFLOPs, latency and peak memory, for one pair.

        scd profile model=NAME [size=512]
        scd profile checkpoint=FILE
