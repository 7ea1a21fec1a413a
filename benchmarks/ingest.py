"""Time and memory of `nextshot ingest` on data-fetching HDF5, against h5py merely reading the file.

    python benchmarks/ingest.py [SHOTS ...]     # 1000 and 10000 by default; 1 GB of disk per 1,000

The shots are simulated. Ingest is timed as a whole command, with its start-up; h5py is not.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
from measure import resident_bytes

from nextshot.sim.plants.registry import simulate

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from native_layouts import with_gaps, write_data_fetching

DISTINCT_SHOTS = 100


def write_file(seed_file: Path, path: Path, count: int) -> None:
    """Repeat the seed file's shots under new numbers, in single precision."""
    with h5py.File(seed_file) as source, h5py.File(path, "w") as target:
        groups = [{k: v[()] for k, v in source[n].items()} for n in source if n.isdigit()]
        for name in ("times", "spatial_coordinates"):
            target[name] = source[name][()]
        for index in range(count):
            group = target.create_group(str(100_000 + index))
            for name, values in groups[index % len(groups)].items():
                group[name] = values.astype("f4") if values.dtype.kind == "f" else values


def read_with_h5py(path: Path) -> float:
    """Seconds to read every dataset, and do nothing with it."""
    began = time.perf_counter()
    with h5py.File(path) as file:
        for name in file:
            if name.isdigit():
                for dataset in file[name].values():
                    dataset[()]
    return time.perf_counter() - began


def ingest(path: Path, archive: Path, processes: int) -> tuple[float, float]:
    """Seconds, and the peak memory in MB of the command with all its workers."""
    command = [sys.executable, "-m", "nextshot.ui", "ingest", str(archive), str(path)]
    command.append(f"--processes={processes}")
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    run = subprocess.Popen(command, stdout=quiet, stderr=quiet)
    with resident_bytes(run.pid) as memory:
        if run.wait():
            raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - began, max(memory) / 1e6


def main(counts: list[int]) -> None:
    print("| shots | processes | h5py (s) | ingest (s) | ratio | ms a shot | peak memory (MB) |")
    print("|-|-|-|-|-|-|-|")
    with tempfile.TemporaryDirectory() as scratch:
        shots = simulate(Path(scratch, "virtual"), DISTINCT_SHOTS).read()
        seed_file = write_data_fetching(Path(scratch, "seed.h5"), [with_gaps(s, 0) for s in shots])
        for count in counts:
            path = Path(scratch, "shots.h5")
            write_file(seed_file, path, count)
            reading = min(read_with_h5py(path) for _ in range(2))
            for processes in (1, 2) if count == counts[0] else (2,):
                with tempfile.TemporaryDirectory() as archive:
                    seconds, memory = ingest(path, Path(archive), processes)
                print(
                    f"| {count} | {processes} | {reading:.1f} | {seconds:.1f} | "
                    f"{seconds / reading:.1f} | {1e3 * seconds / count:.1f} | {memory:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [1000, 10_000])
