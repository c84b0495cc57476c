"""Snakemake's cluster-generic plugin runs two rules side by side, and then one that needs both."""

import subprocess
import sys
from pathlib import Path

from server import ended_jobs


def status(job_id: str) -> str:
    """The status command that a site would give the plugin."""
    listing = subprocess.check_output(["qstat", "-f", job_id], text=True)
    if "job_state = C" not in listing:
        return "running"
    return "success" if "exit_status = 0" in listing else "failed"


def main() -> None:
    options = {
        "snakefile": Path(__file__).with_name("Snakefile"),
        "executor": "cluster-generic",
        "jobs": 2,
        "seconds-between-status-checks": 1,
        "cluster-generic-submit-cmd": "qsub -V -N {rule} -l nodes=1:ppn={threads}",
        "cluster-generic-status-cmd": f"{sys.executable} {__file__}",
        "cluster-generic-cancel-cmd": "qdel",
    }
    subprocess.run(["snakemake", *(f"--{key}={value}" for key, value in options.items())], check=True)

    assert Path("total.txt").read_text() == "500500\n"
    ran = [(job["Job_Name"], job["exit_status"]) for job in ended_jobs()]
    assert ran == [("part", "0"), ("part", "0"), ("total", "0")], ran
    print(f"{len(ran)} rules ran as jobs")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(status(sys.argv[1]))
    else:
        main()
