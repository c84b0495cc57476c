"""What the server itself says of the jobs that a tool has submitted."""

import json
import subprocess
import time
from typing import Any


def ended_jobs() -> list[dict[str, Any]]:
    """Waits until every job has ended, as it must once its tool has cancelled it."""
    while True:
        jobs: list[dict[str, Any]] = json.loads(subprocess.check_output(["qstat", "--json"]))
        if all(job["job_state"] == "C" for job in jobs):
            return jobs
        time.sleep(0.1)
