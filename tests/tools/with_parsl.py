"""Parsl starts a block with a GPU, counts primes in it, follows it with qstat, and cancels it."""

import os

import parsl
from parsl.config import Config
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.launchers import SimpleLauncher
from parsl.providers import TorqueProvider

from server import ended_jobs


@parsl.python_app
def count_primes(numbers: range) -> tuple[int, str]:
    import os

    primes = (n for n in numbers if n > 1 and all(n % d for d in range(2, int(n**0.5) + 1)))
    return sum(1 for _ in primes), os.environ["CUDA_VISIBLE_DEVICES"]


def main() -> None:
    provider = TorqueProvider(
        queue="batch",
        scheduler_options="#PBS -W x=GRES:gpu@1",
        worker_init=f"export PATH={os.environ['PATH']}",
        launcher=SimpleLauncher(),
    )
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
    with parsl.load(Config(executors=[executor])):
        futures = [count_primes(range(start, start + 1000)) for start in range(0, 10_000, 1000)]
        counts, gpus = zip(*(future.result() for future in futures))
        states = [status.state for status in provider.status(list(provider.resources))]

    assert (sum(counts), set(gpus), states) == (1229, {"0"}, [JobState.RUNNING])
    jobs = ended_jobs()
    print(f"{len(counts)} tasks ran in {len(jobs)} job")


if __name__ == "__main__":
    main()
