defaults:
  - published
  - _self_

swap_dates: true
mix: 0.5
colour_jitter: 0.1
