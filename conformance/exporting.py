"""Lowers the programs that run on a simulated accelerator for real ones, with `jax.export`.

As a command it takes the launcher's arguments, and lowers every program of the script that it runs.
"""

import contextlib
import sys
from unittest import mock

import jax

from rushlight import _launcher
from rushlight._device import CPU
from rushlight._trace import cache
from rushlight._trace.executable import Convention
from rushlight._trace.kernel import our_jax_settings

PLATFORMS = ("cuda", "tpu")


@contextlib.contextmanager
def exporting():
    """Yield the set of programs that the block runs on an accelerator, and lower each as the block ends."""
    programs, program_for = set(), cache.program_for

    def noting(*arguments):
        program = program_for(*arguments)
        if program.device is not CPU:
            programs.add(program)
        return program

    with mock.patch.object(cache, "program_for", noting):
        yield programs
    for program in programs:
        step, arguments = Convention(program).function(program)
        with our_jax_settings():
            jax.export.export(jax.jit(step), platforms=PLATFORMS)(*arguments)


if __name__ == "__main__":
    with exporting() as programs:
        code = _launcher.main()
    steps = sum(any("backward" in step.signature.name for step in program.steps) for program in programs)
    print(f"lowered {len(programs)} programs for {' and '.join(PLATFORMS)}; {steps} had a backward pass")
    sys.exit(code or not steps)
