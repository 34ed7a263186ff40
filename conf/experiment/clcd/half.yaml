# @package _global_
# At half size, as the recipe would choose, with more regularisation.
model:
  drop_path: 0.15
trainer:
  ema: 0.998
