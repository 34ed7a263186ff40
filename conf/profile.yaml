defaults:
  - common
  - _self_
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
