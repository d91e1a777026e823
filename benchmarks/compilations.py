"""Counts what each cold workload compiles. Run it as `python -m rushlight --device cuda -m benchmarks.compilations`."""

import torch

import rushlight
from benchmarks.cold import WORKLOADS

if __name__ == "__main__":
    for name, workload in WORKLOADS.items():
        torch.manual_seed(0)
        before = rushlight.metrics()
        workload()
        counts = {kind: rushlight.metrics()[kind] - before[kind] for kind in ("flushes", "cache_hits", "compilations")}
        print(name, counts, flush=True)
