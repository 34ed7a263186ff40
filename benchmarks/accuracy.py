"""SeK on val against training time, for finished runs: python -m benchmarks.accuracy PLOT.svg NAME=RUN_DIR ..."""

import json
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from scd.outputs.run_folder import LOG
from scd.reporting.plots import as_svg, plot_style

with plot_style():
    figure = Figure((7, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, _, folder in (argument.partition("=") for argument in sys.argv[2:]):
        history = [json.loads(line) for line in Path(folder, LOG).read_bytes().splitlines()]
        minutes = np.cumsum([record["seconds"] for record in history]) / 60
        axes.plot(minutes, [100 * record["val/SeK"] for record in history], ".-", markersize=3, label=name)
    axes.set(xlabel="minutes of training and validation", ylabel="SeK on val, %", xlim=0, ylim=(30, None))
    axes.legend(frameon=False, loc="lower right")
    Path(sys.argv[1]).write_bytes(as_svg(figure))
