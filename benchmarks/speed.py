"""Time training and prediction in cbp and in each installed peer: `python benchmarks/speed.py [--chart FILE]`.

Each library runs in a process of its own. A peer gets the better of one core and all cores; cbp gets its defaults,
and its whole call is timed. Run it on an idle machine. `--bfloat16` times training with bfloat16 products.
"""

import argparse
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

NAMES = {
    "cbp": "cbp",
    "numpy": "NumPy",
    "sklearn": "scikit-learn",
    "torch": "PyTorch",
    "jax": "JAX",
    "onnxruntime": "ONNX Runtime",
}
ROWS = {
    "online": 2048,
    "surrogate": 8192,
    "default": 20000,
    "deep": 8192,
    "tabular": 16384,
    "image": 16384,
    "wide": 4096,
}
TITLES = {"step": "Training, per step", "row": "Predicting one row", "bulk": "Predicting all rows"}


def seconds_each(repeat, budget):
    """The best of three timings of `repeat(count)`, for a count that fills the budget."""
    repeat(1)
    count = 1
    while (seconds := timeit.timeit(lambda count=count: repeat(count), number=1)) < budget / 2:
        count = max(2 * count, int(count * budget / seconds))
    return min(seconds, *timeit.repeat(lambda: repeat(count), number=1, repeat=2)) / count


def measure(library, shapes, bfloat16):
    from contenders import PREDICTORS, TRAINERS, Job

    from cbp._cli.bench import SHAPES

    times = {}
    jobs = {name: Job(SHAPES[name], ROWS[name], bfloat16) for name in shapes}
    for name, job in jobs.items() if library in TRAINERS else ():
        times[f"step {name}"] = seconds_each(TRAINERS[library](job), 0.4) * job.shape.batch / len(job.X)
    for name, job in jobs.items() if library in PREDICTORS and not bfloat16 else ():
        predict = PREDICTORS[library](job)
        for kind, X in (("row", job.X[:1]), ("bulk", job.X)):
            timer = timeit.Timer("predict(X)", globals={"predict": predict, "X": X})
            times[f"{kind} {name}"] = seconds_each(timer.timeit, 0.1)
    return times


def in_own_process(library, shapes, bfloat16):
    choices = [[]] if library == "cbp" or not hasattr(os, "sched_setaffinity") else [[], ["--one-core"]]
    if bfloat16 and library in ("cbp", "torch", "jax"):  # a peer also gets the better of the two precisions
        choices = [[*choice, "--bfloat16"] for choice in choices] + ([] if library == "cbp" else choices)
    command = [sys.executable, __file__, *shapes, "--worker", library]
    runs = [json.loads(subprocess.check_output(command + choice).splitlines()[-1]) for choice in choices]
    return {key: min(run[key] for run in runs) for key in runs[0]}


def peak_gflops():
    """Of one core; needs GCC or Clang."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "peak"), Path(__file__).with_name("peak.c")
        subprocess.run(
            ["cc", "-O3", "-march=native", "-ffp-contract=fast", "-mtune=generic", source, "-o", program], check=True
        )
        return float(subprocess.check_output([program]))


def operations(kind, name):
    from cbp._cli.bench import SHAPES

    weights = [fan_in * fan_out for fan_in, fan_out in itertools.pairwise(SHAPES[name].sizes)]
    if kind == "step":
        return SHAPES[name].batch * (6 * sum(weights) - 2 * weights[0])
    return 2 * sum(weights) * (ROWS[name] if kind == "bulk" else 1)


def print_table(kind, shapes, times, peak):
    libraries = [library for library in times if f"{kind} {shapes[0]}" in times[library]]
    print(f"\n{TITLES[kind]}, in microseconds\n")
    print("| shape |", " | ".join(NAMES[library] for library in libraries), "| against the fastest | share of peak |")
    print("|---|" + "--:|" * (len(libraries) + 2))
    for name in shapes:
        row = [times[library][f"{kind} {name}"] for library in libraries]
        cells = [f"{1e6 * seconds:,.0f}" if seconds >= 1e-4 else f"{1e6 * seconds:.3g}" for seconds in row]
        share = operations(kind, name) / row[0] / peak / 1e9
        print(f"| {name} |", " | ".join(cells), f"| {min(row[1:]) / row[0]:.2f}× | {share:.0%} |")


def draw_chart(path, shapes, times):
    import matplotlib.pyplot as plt

    from cbp._cli.bench import SHAPES

    colours = dict(zip(NAMES, ["black", "#0072B2", "#E69F00", "#CC79A7", "#009E73", "#56B4E9"], strict=True))
    markers = dict(zip(NAMES, "|os^Dv", strict=True))
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
    for ax, kind in zip(axes, TITLES, strict=True):
        ax.axvline(1, color="black", label="cbp")
        for library in list(times)[1:]:
            keys = [key for name in shapes if (key := f"{kind} {name}") in times[library]]
            ratios = [times[library][key] / times["cbp"][key] for key in keys]
            ax.plot(ratios, range(len(keys)), markers[library], color=colours[library], label=NAMES[library])
        ax.set(title=TITLES[kind], xscale="log", xlabel="time, in multiples of cbp's")
        ticks = [
            tick for tick in ([1, 2, 5, 10, 20] if kind == "bulk" else [1, 3, 10, 100, 1000]) if tick < ax.get_xlim()[1]
        ]
        ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
        ax.minorticks_off()
        ax.grid(alpha=0.3)
    layers = ["-".join(map(str, SHAPES[name].sizes)).replace("-64" * 8, "-(8×64)") for name in shapes]
    axes[0].set_yticks(
        range(len(shapes)), [f"{sizes}, batch {SHAPES[name].batch}" for sizes, name in zip(layers, shapes, strict=True)]
    )
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--bfloat16", action="store_true", help="time only training, with bfloat16 products")
    either.add_argument("--chart", help="where to draw the chart; needs matplotlib")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--one-core", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_core:  # before any library counts the cores
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    if arguments.worker:
        print(json.dumps(measure(arguments.worker, arguments.shapes, arguments.bfloat16)))
        return

    import cbp

    if arguments.bfloat16 and not cbp._kernels.has_bfloat16():
        sys.exit("cbp has no bfloat16 products on this processor")
    peak, cores = peak_gflops(), cbp.info()["threads"]
    print(f"{cbp.info()['isa']} kernels, {cores} cores, each with a measured peak of {peak} GFLOP/s")
    installed = filter(importlib.util.find_spec, NAMES)
    times = {name: in_own_process(name, arguments.shapes, arguments.bfloat16) for name in installed}
    for kind in ["step"] if arguments.bfloat16 else TITLES:
        print_table(kind, arguments.shapes, times, peak * (1 if kind == "row" else cores))
    if arguments.chart:
        draw_chart(arguments.chart, arguments.shapes, times)


if __name__ == "__main__":
    main()
