defaults:
  - pyramid
  - _self_

# The decoder learns faster, and the encoder stays nearer to ImageNet's.
lr: 3.0e-3
encoder_share: 0.04
