# Every data key. In `evaluate`, the keys of how to read files take the checkpoint's value when null.
root: null
classes: null
im1: null
im2: null
label1: null
label2: null

layout: null
order: null
codes: null
bands: null
nodata: null
window: null
exclude: null

train_list: null
val_list: null
test_list: null
val_fraction: 0.2
ratios: null
place: null
levels: 3
split_seed: 0

labelled: null
sampling: uniform
synthetic: null
