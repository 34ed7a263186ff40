"""The networks. Importing this package registers ours."""

from scd.models.bisrnet import BiSRNet
from scd.models.building import build_model, is_binary
from scd.models.diffusion import DDPMCD, DDPMSCD, DDPMSegmentation, with_unet_read
from scd.models.layers.unet import UNetSpec
from scd.models.output import ChangeLogits
from scd.models.pyramid import PyramidNet

__all__ = [
    "DDPMCD",
    "DDPMSCD",
    "BiSRNet",
    "ChangeLogits",
    "DDPMSegmentation",
    "PyramidNet",
    "UNetSpec",
    "build_model",
    "is_binary",
    "with_unet_read",
]
