"""Speed, each figure beside its baseline in the same run. Use a quiet machine."""

import argparse
import os
import tempfile
from pathlib import Path

import torch
from huggingface_hub.constants import HF_HOME

from benchmarks import areas, data, diffusion, network, recipes, reports, scenes, startup
from benchmarks.measure import Bench, processor
from scd.data.survey.cache import usable_cores

BENCHMARKS = {
    "startup": startup.startup,
    "scoring": network.scoring,
    "inference": network.inference,
    "models": network.models,
    "exported": network.exported,
    "scenes": scenes.scenes,
    "areas": areas.areas,
    "diffusion": diffusion.diffusion,
    "epoch": network.epoch,
    "recipes": recipes.recipes,
    "reading": data.reading,
    "layouts": data.layouts,
    "audit": data.audit,
    "reports": reports.reports,
    "run": reports.full_run,
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; by default all")
parser.add_argument("--pairs", type=Path, help="a folder of 512 px SECOND pairs, in place of synthetic ones")
parser.add_argument("--dataset", type=Path, help="a dataset for `recipes`, and for `run` in place of synthetic pairs")
parser.add_argument("--checkpoint", type=Path, help="one trained on --dataset, for those that predict")
parser.add_argument("--keep", type=Path, help="a new folder for the benchmarks' files, which are otherwise deleted")
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no benchmark is called {', '.join(unknown)}")

print(f"{processor()}, {usable_cores()} cores, torch {torch.__version__}; pairs: {arguments.pairs or 'synthetic'}")
# Each benchmark starts with an empty cache of ours, but downloads no encoder again.
os.environ.setdefault("HF_HOME", HF_HOME)
for name in arguments.names or BENCHMARKS:
    with tempfile.TemporaryDirectory() as temporary:
        (scratch := Path(arguments.keep or temporary, name)).mkdir(parents=True)
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        print(f"\n{name}")
        BENCHMARKS[name](Bench(scratch, arguments.pairs, arguments.dataset, arguments.checkpoint))
