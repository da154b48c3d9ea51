"""How many actors a cluster has room for, and running the parts on them with Ray Data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from zsl_edge.cluster.worker import PartResult, Worker, WorkerConfig
from zsl_runtime.backends.devices import AUTO, CPU, Device
from zsl_runtime.core.errors import DeviceError, ZslError, cause_of

# An actor's threads share one copy of the model, but also one GIL.
_CORES_AN_ACTOR = (4, 3, 2, 1)
_FEW_PARTS_AN_ACTOR = 8
_RETRIES = 5  # of a part whose worker dies; one that kills every worker must not hold up the rest


@dataclass(frozen=True)
class Pool:
    actors: int
    cores: int  # of each
    has_gpus: bool

    @classmethod
    def fitting(cls, nodes: Sequence[Mapping[str, float]], device: Device, suits_gpus: bool) -> "Pool":
        """`nodes` has the resources of each. An actor has a GPU to itself, and its share of the cores."""
        gpus = [(int(node["GPU"]), int(node.get("CPU", 0))) for node in nodes if node.get("GPU", 0) >= 1]
        if gpus and device.kind != CPU and (suits_gpus or device.kind != AUTO):
            return cls(sum(count for count, _ in gpus), min(cores // count for count, cores in gpus), True)
        if device.kind not in (AUTO, CPU):
            raise DeviceError(f"Cannot use {device.kind}: the cluster has no GPU. Or use --device cpu.")
        counts = [int(node.get("CPU", 0)) for node in nodes]
        if not sum(counts):
            raise ZslError("The cluster has no node with a CPU to give. Start its workers first.")
        cores = next(size for size in _CORES_AN_ACTOR if math.gcd(*counts) % size == 0)
        return cls(sum(counts) // cores, cores, False)

    def run(self, config: WorkerConfig, parts: Sequence[int]) -> Iterator[PartResult]:
        """One for each part, as it is written. Ray gives a lost worker's to another."""
        import ray.data

        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.max_errored_blocks = -1
        context.execution_no_progress_timeout_s = -1  # a long video is one part
        # A second part in the queue saves an actor the wait for its next, but fails with the first.
        queued = 2 if len(parts) > _FEW_PARTS_AN_ACTOR * self.actors else 1
        numbers = ray.data.from_items([{"part": part} for part in parts], override_num_blocks=len(parts))
        results = numbers.map_batches(
            Worker,
            fn_constructor_args=(config, max(1, self.cores)),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(
                size=min(self.actors, len(parts)), max_tasks_in_flight_per_actor=queued
            ),
            num_cpus=self.cores,
            num_gpus=int(self.has_gpus),
            max_task_retries=_RETRIES,
        )
        try:
            for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                yield from (PartResult(**fields) for fields in batch.to_pylist())
        except Exception as error:  # Ray wraps them in many kinds
            raise ZslError(f"Ray gave up: {cause_of(error).strip().splitlines()[-1]}") from error


def cluster_nodes() -> list[Mapping[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]
