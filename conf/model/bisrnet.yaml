name: bisrnet
encoder: resnet34.tv_in1k
pretrained: true
self_attention: true
cross_attention: true
scaled_attention: true
