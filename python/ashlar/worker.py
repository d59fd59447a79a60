"""What runs on a Dask or Ray worker: the same C task as on the local engine."""

import os
import socket
import subprocess
from dataclasses import dataclass

from ashlar.split import Error


@dataclass(frozen=True)
class Installation:
    """Where the job's own host has the program and its configuration folder."""

    program: str
    config: str


def run_task(installation: Installation, task: str) -> str:
    """Run a task and return its outcome. Both are opaque here."""
    command = [installation.program if os.path.exists(installation.program) else "ashlar", "task"]
    if not os.environ.get("ASHLAR_CONFIG") and os.path.isdir(installation.config):
        command += ["--config", installation.config]
    result = subprocess.run(
        command, input=task + "\n", capture_output=True, errors="replace", check=False
    )
    if result.returncode != 0:
        reason = result.stderr.strip() or f"ashlar task ended with status {result.returncode}"
        raise Error(f"on {socket.gethostname()}: {reason}")
    return result.stdout.strip()
