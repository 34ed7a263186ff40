epochs: 50
batch_size: 8
device: auto
precision: auto
workers: null
