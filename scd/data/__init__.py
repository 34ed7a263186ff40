"""From files on disk to batches. Only `loader` and `normalisation` import torch."""
