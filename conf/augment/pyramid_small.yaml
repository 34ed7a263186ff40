defaults:
  - pyramid
  - _self_

final_crop: auto
