"""The PyMC model, its samplers, and the masses of its modes."""


def sampler_kernels() -> list[str]:
    """The large kernels that NUTS calls for any family. They go by name, since importing them brings in PyMC."""
    names = ["samplers.trajectory:transition", "samplers.trajectory:evaluate", "replay.machine:replay"]
    return [
        f"{__name__}.{name}" for name in (*names, "pymc.entries:log_likelihood", "replay.machine:replay_each")
    ]
