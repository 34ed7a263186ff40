"""A denoising U-Net's data and trainer, its sample pictures, and its finished folder."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scd.checkpoint import read_tensors, write_tensors
from scd.config import PretrainConfig
from scd.data.augment import Augmenter
from scd.data.loader import TrainingBatches
from scd.data.normalisation import Normalisation
from scd.data.unlabelled import Unlabelled
from scd.devices.process_group import ProcessGroup
from scd.devices.runtime import Runtime
from scd.errors import UserError, import_extra
from scd.models.layers.unet import UNetSpec
from scd.outputs.run_folder import LAST, UNET_NOTES
from scd.outputs.writing import write_json
from scd.reporting.figures import save_samples
from scd.reporting.tracker import Tracker
from scd.training.objectives import Denoising
from scd.training.task import Progress, Record
from scd.training.trainer import Trainer

VERSION = 1
SAMPLES = "samples"
_GRIDS, _PICTURES, _SAMPLING_STEPS, _LARGEST_SAMPLE = 4, 16, 25, 128


class PretrainingTask:
    """The loop's `Task` for `scd pretrain`."""

    def __init__(
        self, config: PretrainConfig, folder: Path, runtime: Runtime, group: ProcessGroup, tracker: Tracker
    ) -> None:
        self.config, self.folder, self.tracker = config, folder, tracker
        self.images = Unlabelled.open(config.data)
        facts = list(self.images.facts.values())
        self.checksum = zlib.crc32("".join(self.images.fingerprints).encode())
        self.resumed = self._read_last() if group.on_main((folder / LAST).exists) else None
        self.normalisation = Normalisation.to_unit_range(facts)
        self.is_8_bit = facts[0].is_8_bit
        augment = Augmenter(config.augment, self.normalisation)
        self.batches = TrainingBatches(
            list(self.images.facts),
            self.images.reader,
            augment,
            None,
            config.trainer,
            config.seed,
            runtime.device,
            group,
        )
        torch.manual_seed(config.seed)
        spec = UNetSpec.plain(self.normalisation.bands, config.unet.widths, config.unet.layers)
        spec.network["sample_size"], spec.schedule["clip_sample"] = config.augment.crop, self.is_8_bit
        unet, self.scheduler = spec.build()
        objective = Denoising(unet, self.normalisation, runtime, group, self.scheduler)
        self.trainer = Trainer(objective, config, self.batches.total_steps, group)

    def validate(self, epoch: int, stop: Callable[[], bool]) -> Record:
        epochs = self.batches.epochs
        if epoch < epochs and epoch % -(-epochs // _GRIDS) == 0:
            self.trainer.group.on_main(lambda: self.draw_samples(epoch))
        return {}

    def selection_score(self, record: Record) -> None:
        """Nothing is held out, so the last epoch is the result."""

    def save(self, name: str, history: list[Record], training: dict[str, Any] | None) -> None:
        progress = Progress(history, training or {}, self.trainer.result.state_dict())
        write_tensors(self.folder / name, {"version": VERSION, "checksum": self.checksum, **progress._asdict()})

    @torch.no_grad()
    def draw_samples(self, epoch: int) -> None:
        """From the same noise every time, so that the grids show what training changed."""
        runtime, side = self.trainer.runtime, min(self.config.augment.crop, _LARGEST_SAMPLE)
        sampler = import_extra("diffusers", "diffusion").DDPMScheduler.from_config(self.scheduler.config)
        sampler.set_timesteps(_SAMPLING_STEPS)
        generator, unet = torch.Generator().manual_seed(0), self.trainer.result.eval()
        images = torch.randn(_PICTURES, self.normalisation.bands, side, side, generator=generator).to(runtime.device)
        for step in sampler.timesteps:
            with runtime.autocast():
                noise = unet(images, step).sample
            images = sampler.step(noise.float(), step, images, generator).prev_sample
        raw = images.permute(0, 2, 3, 1).cpu().numpy() * self.normalisation.std[0] + self.normalisation.mean[0]
        path = self.folder / SAMPLES / f"epoch_{epoch:04d}.png"
        save_samples(path, raw.clip(0, 255).astype(np.uint8) if self.is_8_bit else raw)
        self.tracker.log_picture("samples", path, f"epoch {epoch}")

    def finish(self, history: list[Record]) -> dict[str, Any]:
        unet: Any = self.trainer.result.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        import_extra("diffusers", "diffusion").DDPMPipeline(unet, self.scheduler).save_pretrained(self.folder)
        notes = {
            "version": VERSION,
            "centre": self.normalisation.mean[0],
            "reach": self.normalisation.std[0],
            "images": len(self.images.facts),
            "epochs": len(history),
            "loss": history[-1]["train/loss"],
            "fingerprints": self.images.fingerprints,
        }
        write_json(self.folder / UNET_NOTES, notes)
        return json.loads(json.dumps(notes))

    def _read_last(self) -> Progress:
        try:
            content = read_tensors(self.folder / LAST)
        except UserError as error:
            raise UserError(f"{self.folder / LAST}: {error}") from error
        if content["checksum"] != self.checksum:
            raise UserError("The images have changed since this run began, so it cannot go on as it would have.")
        return Progress(*(content[field] for field in Progress._fields))
