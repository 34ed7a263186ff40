defaults:
  - common
  - _self_
  - data: base

checkpoint: null
int8: false
out: null

hydra:
  help:
    header: |
      Write a checkpoint as ONNX, and check it against PyTorch.

        scd export checkpoint=FILE out=FILE.onnx [int8=true data.root=DIR]
