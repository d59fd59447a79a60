"""Tasks on Dask."""

import uuid
from collections.abc import Iterator
from urllib.parse import urlsplit

from distributed import Client

from ashlar.worker import Installation, run_task


class Dask:
    def __init__(self, address: str) -> None:
        self._client = Client(address, set_as_default=False)

    def workers(self) -> Iterator[tuple[str, str, int]]:
        for address, threads in self._client.nthreads().items():
            yield address, urlsplit(address).hostname or "", threads

    def run(self, worker: str, installation: Installation, task: str) -> str:
        """Dask moves the task if that worker dies, or is busy with other people's tasks."""
        future = self._client.submit(
            run_task,
            installation,
            task,
            key=f"ashlar-{uuid.uuid4().hex}",
            workers=[worker],
            allow_other_workers=True,
        )
        return str(future.result())

    def close(self) -> None:
        self._client.close()
