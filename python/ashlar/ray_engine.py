"""Tasks on Ray."""

import logging
from collections.abc import Iterator

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ashlar.worker import Installation, run_task

# On top of the locality wait, since a node may first have to start a worker process.
START_SECONDS = 5


class Ray:
    def __init__(self, address: str, locality_wait: float) -> None:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        self._patience = locality_wait + START_SECONDS
        self._task = ray.remote(run_task)
        self._probe = ray.remote(lambda: None)

    def workers(self) -> Iterator[tuple[str, str, int]]:
        for node in ray.nodes():
            if node["Alive"]:
                slots = int(node["Resources"].get("CPU", 0))
                yield node["NodeID"], node["NodeManagerAddress"], slots

    def run(self, worker: str, installation: Installation, task: str) -> str:
        """Soft affinity leaves a dead node, but waits on a busy one, which a probe finds out."""
        affinity = NodeAffinitySchedulingStrategy(worker, soft=True)
        probe = self._probe.options(scheduling_strategy=affinity).remote()
        has_room = bool(ray.wait([probe], timeout=self._patience)[0])
        if not has_room:
            ray.cancel(probe)
        placed = self._task.options(scheduling_strategy=affinity if has_room else "DEFAULT")
        try:
            return str(ray.get(placed.remote(installation, task)))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None

    def close(self) -> None:
        ray.shutdown()
