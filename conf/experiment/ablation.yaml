# @package _global_
# Cross-attention x consistency loss x three seeds, then the table. The first job, the whole model, is its baseline.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model.cross_attention: true,false
      loss.consistency: true,false
      seed: 0,1,2

compare: true
