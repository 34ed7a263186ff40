# @package _global_
# It knows which date is the earlier.
defaults:
  - wide
  - _self_

augment:
  swap_dates: false
seed: 2
