"""From raw images to probabilities and maps: the predictor, ensembles, uncertainty and ONNX."""
