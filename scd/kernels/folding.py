"""Folding fixed scales into the layer before them, which saves a pass over every map."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from scd.models.layers.backbone import convnext_blocks, has_timm_parts, timm


def fold_batch_norms(model: nn.Module) -> None:
    """In place. The model can no longer be trained or saved."""
    for parent, name, convolution, norm in list(_foldable(model)):
        assert norm.running_mean is not None and norm.running_var is not None
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight, convolution.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        setattr(parent, name, getattr(norm, "act", nn.Identity()))


@torch.no_grad()
def fold_layer_scales(model: nn.Module) -> None:
    """ConvNeXt's, in place. That pass would also turn each block's output to fp32."""
    for block in convnext_blocks(model):
        if block.gamma is not None:
            block.mlp.fc2.weight.movedim(0, -1).mul_(block.gamma)
            block.mlp.fc2.bias.mul_(block.gamma)
            block.gamma = None


def _foldable(model: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Conv2d, nn.BatchNorm2d]]:
    # The methods that call a module's children in order, as far as convolutions and their norms go.
    in_order = [nn.Sequential.forward]
    norms: list[type] = [nn.BatchNorm2d]
    if has_timm_parts(model):
        models, layers = timm().models, timm().layers
        kinds = models.resnet.BasicBlock, models.resnet.Bottleneck, models.FeatureListNet, layers.ConvNormAct
        in_order += [kind.forward for kind in kinds]
        norms.append(layers.BatchNormAct2d)
    # Unlike `named_children`, this lists a module at every place where it is used.
    every = dict(model.named_modules(remove_duplicate=False))
    places: dict[nn.Module, dict[str, nn.Module]] = defaultdict(dict)
    for (parent_name, _, name), child in ((path.rpartition("."), child) for path, child in every.items() if path):
        places[every[parent_name]][name] = child
    uses = Counter(child for children in places.values() for child in children.values())
    for parent, children in places.items():
        for (_, first), (name, second) in pairwise(children.items()) if type(parent).forward in in_order else ():
            # Exact types: a subclass may standardise its weights, or do more than normalise.
            is_pair = type(first) is nn.Conv2d and type(second) in norms
            if is_pair and uses[first] == 1 and getattr(second, "running_mean", None) is not None:
                yield parent, name, first, second  # type: ignore[misc]
