"""Writers that are killed, crowded or starved of disk. Run as `log_abuse.py HOW CAMPAIGN`.

This is a process of its own so that it can fork cheaply, with no torch and no threads.
It prints, as JSON, the shots whose records were acknowledged.
"""

import json
import os
import random
import resource
import signal
import sys
import time

from nextshot import Campaign, ConflictError, LogError

SETTINGS = {"beta_n": 3.0, "ech_center": 0.45, "ech_width": 0.06, "ech_power": 2.0}
CONTESTED = 5000


def fork(work):
    """Run `work(acknowledge)` in a child; return its id and the pipe that it reports on."""
    read, write = os.pipe()
    if child := os.fork():
        os.close(write)
        return child, os.fdopen(read)
    code = 1
    try:
        work(lambda value: os.write(write, f"{value}\n".encode()))
        code = 0
    finally:
        os._exit(code)


def kill(campaign):
    moments, acknowledged, torn = random.Random(0), [], 0

    def write_for_ever(acknowledge):
        while True:
            acknowledge(campaign.record(campaign.next_shot, SETTINGS, onset=2.5).shot)

    for _ in range(200):
        child, pipe = fork(write_for_ever)
        acknowledged.append(int(pipe.readline()))
        time.sleep(moments.uniform(0, 0.005))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        with pipe:
            acknowledged += map(int, pipe)
        torn += (campaign.folder / "log.sqlite-journal").exists()
        assert campaign.next_shot > acknowledged[-1]
    return {"acknowledged": acknowledged, "killed_mid_write": torn}


def crowd(campaign):
    def writer(index):
        def write(acknowledge):
            try:
                campaign.record(CONTESTED, SETTINGS, onset=2 + index / 10)
                acknowledge(-index)
            except ConflictError:
                pass
            for turn in range(12):
                campaign.record(6000 + turn, SETTINGS, onset=2.5)
                acknowledge(campaign.record(100 * index + turn, SETTINGS, onset=3.0).shot)

        return write

    children = [fork(writer(index)) for index in range(1, 9)]
    reported = [int(line) for _, pipe in children for line in pipe]
    return {
        "acknowledged": [number for number in reported if number > 0],
        "winners": [-number for number in reported if number < 0],
        "exits": [os.waitpid(child, 0)[1] for child, _ in children],
    }


def fill(campaign):
    """A limit on file size makes writes fail as they do on a full disk or a spent quota."""
    room = (campaign.folder / "log.sqlite").stat().st_size + 20_000
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    acknowledged = []
    try:
        for shot in range(2000, 3000):
            acknowledged.append(campaign.record(shot, SETTINGS, onset=2.5).shot)
    except LogError as error:
        readable = [record.shot for record in Campaign.open(campaign.folder).shots]
        return {"acknowledged": acknowledged, "error": str(error), "readable": readable}


if __name__ == "__main__":
    result = {"kill": kill, "crowd": crowd, "fill": fill}[sys.argv[1]](Campaign.open(sys.argv[2]))
    print(json.dumps(result | {"torch": "torch" in sys.modules}))
