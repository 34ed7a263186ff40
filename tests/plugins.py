"""A plug-in that does what researchers' networks do, and what rewrites for speed get wrong."""

import albumentations as A
import torch
import torch.nn.functional as F
from torch import nn

import scd


@scd.register_model("awkward_in_recipe", recipe="pyramid", width=4)
@scd.register_model("awkward")
class Awkward(nn.Module):
    def __init__(self, num_classes: int, bands: int, width: int = 8, extra: nn.Module | None = None, strides=(2, 2)):
        super().__init__()
        relu, self.found = nn.ReLU(), []
        self.encoder = nn.Sequential(
            *(nn.Conv2d(bands, width, 3, strides[0], 1), nn.BatchNorm2d(width), relu),
            *(nn.Conv2d(width, width, 3, strides[1], 1), relu, nn.BatchNorm2d(width)),
        )
        shared = nn.Conv2d(width, width, 1)
        self.dates = nn.ModuleList(nn.Sequential(shared, nn.BatchNorm2d(width)) for _ in range(2))
        self.encoder.register_forward_hook(lambda module, inputs, output: self.found.append(output))
        self.classes, self.change = nn.Conv2d(width, num_classes + 1, 1), nn.Conv2d(width, 1, 1)
        self.unused = nn.Linear(2, 2)

    def forward(self, image1, image2):
        self.encoder(image1), self.encoder(image2)
        second, first = (date(self.found.pop()) for date in self.dates)
        distance = (first - second).abs()
        distance = distance.view(len(distance), -1).view_as(distance)
        outputs = self.classes(first), self.classes(second), self.change(distance)
        return scd.ChangeLogits(*(F.interpolate(x, scale_factor=4.0) for x in outputs), extras={"distance": distance})


@scd.register_loss("small")
def small(logits, batch):
    assert logits.extras["distance"].dtype == torch.float32
    return logits.extras["distance"].mean()


@scd.register_layout("packed")
class Packed(scd.data.Layout):
    legend = scd.data.Legend.of({"unchanged": (255, 255, 255)} | {f"class {k}": (k, 0, 0) for k in range(1, 7)})
    images = (("early", "late"),)
    labels = (("from_to",),)

    def decode(self, codes):
        return codes // 10, codes % 10, codes > 0


class Darken(A.ImageOnlyTransform):
    def apply(self, image, **params):
        return image // 2
