"""PSI/J follows a good and a failing job through `qstat -f -F json -x`."""

from pathlib import Path

from psij import Job, JobExecutor, JobSpec, JobState
from psij.executors.batch.pbs_base import PBSExecutorConfig


def main() -> None:
    config = PBSExecutorConfig(queue_polling_interval=1, initial_queue_polling_delay=1)
    executor = JobExecutor.get_instance("pbs_classic", config=config)
    jobs = [
        Job(JobSpec("/bin/sh", ["-c", script], name="try", stdout_path=Path(f"out{n}").absolute()))
        for n, script in enumerate(["expr 6 \\* 7", "exit 3"])
    ]
    for job in jobs:
        executor.submit(job)
    ends = [job.wait() for job in jobs]

    assert [end and (end.state, end.exit_code) for end in ends] == [
        (JobState.COMPLETED, 0),
        (JobState.FAILED, 3),
    ], ends
    assert Path("out0").read_text() == "42\n"
    print("one job completed and one failed, as they should")


if __name__ == "__main__":
    main()
