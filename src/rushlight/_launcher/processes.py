"""Runs one script in several processes, with the environment that `torchrun` would give them."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_STOP = 10


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags that describe a job, in both of the spellings that `torchrun` takes."""
    job = parser.add_argument_group("several processes, as with torchrun")
    job.add_argument("--nproc", "--nproc-per-node", "--nproc_per_node", type=int, help="processes on this host")
    job.add_argument("--nnodes", type=int, default=1, help="how many hosts run this command")
    job.add_argument("--node-rank", "--node_rank", type=int, default=0, help="which of them this is, from 0")
    job.add_argument("--master-addr", "--master_addr", default=_LOOPBACK, help="the address of host 0")
    job.add_argument("--master-port", "--master_port", type=int, help="its port: 29500, or any free one on one host")
    job.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)


def problem_with(options: argparse.Namespace) -> str | None:
    """Return why the flags describe no job, if that is so."""
    if options.nproc is None:
        given = options.nnodes != 1 or options.node_rank or options.master_addr != _LOOPBACK or options.master_port
        return "--nnodes, --node-rank, --master-addr and --master-port need --nproc" if given else None
    if options.nproc < 1 or not 0 <= options.node_rank < options.nnodes:
        return "--nproc must be at least 1, and --node-rank at least 0 and less than --nnodes"
    return None


def _free_port() -> int:
    with socket.create_server((_LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def _environments(options: argparse.Namespace) -> dict[int, dict[str, str]]:
    """Return the environment of each rank on this host."""
    first = options.node_rank * options.nproc
    shared = {
        "WORLD_SIZE": options.nnodes * options.nproc,
        "LOCAL_WORLD_SIZE": options.nproc,
        "GROUP_RANK": options.node_rank,
        "GROUP_WORLD_SIZE": options.nnodes,
        "MASTER_ADDR": options.master_addr,
        "MASTER_PORT": options.master_port or (29500 if options.nnodes > 1 else _free_port()),
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": 0,
    }
    # The processes share the cores, and each of them can see every accelerator.
    defaults = {"OMP_NUM_THREADS": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    common = {**defaults, **os.environ, **{name: str(value) for name, value in shared.items()}}
    return {
        rank: common | {"RANK": str(rank), "LOCAL_RANK": str(rank - first)}
        for rank in range(first, first + options.nproc)
    }


def _stop(workers: list[subprocess.Popen[bytes]]) -> None:
    for worker in workers:
        worker.terminate()
    deadline = time.monotonic() + _SECONDS_TO_STOP
    for worker in workers:
        with contextlib.suppress(subprocess.TimeoutExpired):
            worker.wait(deadline - time.monotonic())
        worker.kill()


def supervise(options: argparse.Namespace) -> int:
    """Run this command in one worker for each rank. Return 0 if all succeed; otherwise end the rest at once."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    command = [sys.executable, "-u", "-m", "rushlight", "--worker", *sys.argv[1:]]
    workers, ranks = [], {}
    with ThreadPoolExecutor(options.nproc) as waiters:
        try:
            for rank, environment in _environments(options).items():
                workers.append(subprocess.Popen(command, env=environment))
                ranks[waiters.submit(workers[-1].wait)] = rank
            for ended in as_completed(ranks):
                if code := ended.result():
                    how = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
                    print(f"rushlight: rank {ranks[ended]} {how}; stopping the other ranks", file=sys.stderr)
                    return code if code > 0 else 128 - code
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        finally:
            _stop(workers)
    return 0
