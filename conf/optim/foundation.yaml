defaults:
  - pyramid
  - _self_

# A foundation encoder needs only small steps.
encoder_share: 0.02
