#!/usr/bin/env python3
"""Time the scheduler of a stock pbs_server, be it `lanai attach` or maui; print one JSON line.

Run it as root on the server's host, with Torque's commands on PATH, while the cluster is idle.
It reads the wake-up calls and the starts off the loopback device, so it trusts neither program.
"""

import argparse
import json
import os
import pwd
import re
import socket
import statistics
import struct
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SERVER_PORT, WAKE_PORT = 15001, 15004
RUN_JOB = re.compile(rb"\+2\+[12]2\+(15|23)")
SO_TIMESTAMP, ETH_P_IP, SYN = 29, 0x0800, 0x02
PATIENCE_SECONDS = 600


class Sniffer(threading.Thread):
    """Notes, by the kernel's clock, each wake-up call and each request to start a job."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.wake_ups: list[float] = []
        self.starts: list[float] = []
        self.listens = True
        self.tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
        self.tap.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMP, 1)
        self.tap.bind(("lo", ETH_P_IP))

    def run(self) -> None:
        while self.listens:
            packet, notes, _, _ = self.tap.recvmsg(256, 64)
            seconds, microseconds = struct.unpack("ll", notes[0][2])
            segment = packet[(packet[0] & 15) * 4 :]
            if packet[9] != socket.IPPROTO_TCP:
                continue
            port, moment = int.from_bytes(segment[2:4], "big"), seconds + microseconds / 1e6
            if port == WAKE_PORT and segment[13] & SYN:
                self.wake_ups.append(moment)
            elif port == SERVER_PORT and RUN_JOB.match(segment, (segment[12] >> 4) * 4):
                self.starts.append(moment)
        self.tap.close()


def qsub(user: str, script: str, *options: str) -> str:
    account = pwd.getpwnam(user)
    command = ["qsub", "-o", "/dev/null", "-e", "/dev/null", *options]
    return subprocess.check_output(
        command, input=script, text=True, cwd="/", user=account.pw_uid, group=account.pw_gid
    ).strip()


def await_size(path: Path, size: int) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not path.exists() or path.stat().st_size < size:
        if time.monotonic() > deadline:
            raise SystemExit(f"the jobs did not run within {PATIENCE_SECONDS} s")
        time.sleep(0.02)


def latencies(user: str, folder: Path, samples: int) -> dict[str, float]:
    sniffer = Sniffer()
    sniffer.start()
    from_call: list[float] = []
    from_qsub: list[float] = []
    for sample in range(samples):
        # The last job's end must be over, and qsub must not keep step with the server's clock.
        time.sleep(2 + sample * 0.37 % 1)
        mark, submitted = folder / f"started.{sample}", time.time()
        qsub(user, f"date +%s.%N >{mark}")
        await_size(mark, 1)
        from_qsub.append(float(mark.read_text()) - submitted)
        start = next(moment for moment in sniffer.starts if moment > submitted)
        calls = [moment for moment in sniffer.wake_ups if submitted < moment < start]
        from_call.extend(start - call for call in calls[:1])
    sniffer.listens = False
    return {
        "wake_up_to_start_ms": round(statistics.median(from_call) * 1000, 1),
        "wake_up_to_start_max_ms": round(max(from_call) * 1000, 1),
        "submit_to_start_ms": round(statistics.median(from_qsub) * 1000),
    }


def throughput(user: str, folder: Path, jobs: int) -> dict[str, float]:
    """Each job appends one byte to a file, which so counts the runs."""
    counter, began = folder / "runs", time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: qsub(user, f"printf x >>{counter}"), range(jobs)))
    await_size(counter, jobs)
    rate = jobs / (time.monotonic() - began)
    time.sleep(5)
    return {"jobs_per_second": round(rate, 1), "runs_too_many": counter.stat().st_size - jobs}


def memory(user: str, jobs: int) -> dict[str, float]:
    """With a full cluster and `jobs` jobs behind it, all of which showq has seen."""
    nodes = subprocess.check_output(["pbsnodes", "-a"], text=True)
    sizes = Counter(re.findall(r"np = (\d+)", nodes))
    everything = "+".join(f"{count}:ppn={cores}" for cores, count in sizes.items())
    ids = [qsub(user, "sleep 3600", "-l", f"nodes={everything},walltime=1:00:00")]
    try:
        time.sleep(3)
        with ThreadPoolExecutor(4) as pool:
            ids += pool.map(lambda n: qsub(user, "true", "-l", f"walltime={600 + n}"), range(jobs))
        time.sleep(10)
        subprocess.run(["showq"], stdout=subprocess.DEVNULL, check=True)
        sockets = subprocess.check_output(["ss", "-Hltnp", f"sport = {WAKE_PORT}"], text=True)
        status = Path(f"/proc/{re.findall(r'pid=([0-9]+)', sockets)[0]}/status").read_text()
    finally:
        subprocess.run(["qdel", *reversed(ids)], capture_output=True, check=False)
    kb = dict(re.findall(r"(VmRSS|VmHWM):\s+(\d+)", status))
    return {"memory_mb": int(kb["VmRSS"]) >> 10, "peak_memory_mb": int(kb["VmHWM"]) >> 10}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("user", help="who submits; the nodes must share their home")
    parser.add_argument("--samples", type=int, default=20, help="jobs timed one by one (20)")
    parser.add_argument("--burst", type=int, default=1000, help="jobs for throughput (1000)")
    parser.add_argument("--queued", type=int, default=4000, help="jobs for memory (4000)")
    args = parser.parse_args()
    account = pwd.getpwnam(args.user)
    with tempfile.TemporaryDirectory(dir=account.pw_dir) as name:
        os.chown(name, account.pw_uid, account.pw_gid)
        figures = latencies(args.user, Path(name), args.samples)
        figures |= throughput(args.user, Path(name), args.burst)
    print(json.dumps(figures | memory(args.user, args.queued)))


if __name__ == "__main__":
    main()
