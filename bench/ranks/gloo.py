"""One rank of PyTorch's Gloo. It times float32 allreduces, as bench/workload.mjs describes."""

import json
import os
import socket
import sys
import time

import numpy
import torch
import torch.distributed as dist


def run_sample(sample):
    length = sample["input"][0]["bytes"] // 4
    given, expected = (
        numpy.resize(numpy.frombuffer(bytes.fromhex(piece["tile"]), numpy.float32), length)
        for piece in sample["input"] + sample["expected"]
    )
    values = numpy.empty_like(given)
    tensor = torch.from_numpy(values)
    seconds = wrong = 0
    for _ in range(sample["batches"]):
        values[:] = given
        dist.barrier()
        start = time.monotonic()
        for _ in range(sample["calls"]):
            dist.all_reduce(tensor)
        seconds += time.monotonic() - start
        wrong += not numpy.array_equal(values, expected)
    return {"seconds": seconds, "wrong": wrong}


path = sys.argv[1]
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group("gloo", f"file://{path}.store", rank=rank, world_size=size)
with socket.socket(socket.AF_UNIX) as driver:
    driver.connect(path)
    driver.sendall(f"{rank}\n".encode())
    for line in driver.makefile():
        driver.sendall(f"{json.dumps(run_sample(json.loads(line)))}\n".encode())
dist.destroy_process_group()
