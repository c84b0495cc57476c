"""dask-jobqueue starts two workers with `select=`, sums squares on them, and cancels them."""

import os

from dask_jobqueue import PBSCluster
from distributed import Client

from server import ended_jobs


def sum_of_squares(numbers: range) -> tuple[int, str]:
    return sum(number * number for number in numbers), os.environ["PBS_JOBID"]


def main() -> None:
    with PBSCluster(
        cores=2,
        processes=1,
        nanny=False,
        memory="1GB",
        walltime="00:05:00",
        log_directory=os.getcwd(),
        scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--host", "127.0.0.1"],
    ) as cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2)
        parts = [range(start, 100_000, 20) for start in range(20)]
        sums, job_ids = zip(*client.gather(client.map(sum_of_squares, parts)))

    assert sum(sums) == 99_999 * 100_000 * 199_999 // 6
    jobs = ended_jobs()
    assert set(job_ids) <= {job["id"] for job in jobs}
    assert sorted(job["exec_host"] for job in jobs) == ["n1/0-1", "n2/0-1"], jobs
    print(f"{len(sums)} tasks ran in {len(jobs)} jobs")


if __name__ == "__main__":
    main()
