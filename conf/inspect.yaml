defaults:
  - common
  - _self_
  - data: second

out: null

hydra:
  help:
    header: |
      Audit a dataset: faults, class shares, splits and leaks.

        scd inspect data.root=DIR [data=PRESET] [out=DIR]
