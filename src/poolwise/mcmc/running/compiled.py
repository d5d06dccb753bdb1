"""The kernels that one model's sweeps need, each loaded or compiled before its first use."""

from collections.abc import Callable, Mapping, Sequence

import numba
import numpy as np

from poolwise.jit.ahead import Ahead
from poolwise.jit.compile import specialise
from poolwise.jit.pointers import address_of_callback
from poolwise.jit.structs import packed_type
from poolwise.mcmc.kernels.state import Reads, Sampler
from poolwise.mcmc.kernels.sweep import run_sweeps
from poolwise.mcmc.planning.layout import Layout
from poolwise.runtime.progress import Progress

Kernel = Callable[..., None]


class Compiled:
    """All is done on the calling thread, which alone can hear Ctrl-C."""

    def __init__(
        self, layout: Layout, rng: np.random.Generator, threads: int, progress: Progress
    ) -> None:
        self._rng, self._progress = rng, progress
        self._reads: Reads = None if layout.surrogate_is_exact else True
        self._sweep: Kernel | None = None
        self._addresses: dict[Kernel, int] = {}
        self._ahead: Ahead | None = None
        if threads > 1 and (self._reads or layout.horseshoes or layout.large_covariances):
            signature = numba.typeof(rng), numba.typeof(self._reads), packed_type(Sampler)
            self._ahead = Ahead(run_sweeps, signature)
            if self._ahead.has_started:
                self._announce()

    def _announce(self) -> None:
        self._progress.update("Compiling the sampler, this once", slow=True)

    def address(self, callback: Kernel) -> int:
        """That of one which has been prepared; until then, 0."""
        return self._addresses.get(callback, 0)

    def prepare(
        self, callbacks: Mapping[Kernel, Sequence[object]], example: Callable[[], Sampler]
    ) -> None:
        """The sweep, and callbacks that take a generator, a sampler and arguments like these."""
        if self._sweep is not None and callbacks.keys() <= self._addresses.keys():
            return
        sampler = example()
        for own, arguments in callbacks.items():
            specialise(own, (self._rng, sampler, *arguments), self._announce)
            self._addresses[own] = address_of_callback(own, self._rng, sampler, *arguments)
        if self._ahead is not None:
            self._ahead.wait()
        self._sweep = specialise(run_sweeps, (self._rng, self._reads, sampler), self._announce)

    def sweep(self, rng: np.random.Generator, sampler: Sampler) -> None:
        """Run one chain until its record is full."""
        assert self._sweep is not None
        self._sweep(rng, self._reads, sampler)
