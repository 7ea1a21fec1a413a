"""Feed damaged files to every reader, under caps on time and memory. Exits with 1 on any crash.

    python benchmarks/fuzz.py [SECONDS [SEED]]     # 120 and 0 by default

A file must be read, or refused with an InputError, within CAP_SECONDS. Any other is kept in
fuzz-failures/. Text is mutated inside its container, so that mutations reach the parser.
"""

import faulthandler
import gzip
import io
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.device.file import built_in_text
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.ingest.pipeline import fetch_shot
from nextshot.data_pipeline.ingest.shot_lists import parse_shots
from nextshot.data_pipeline.units import conversion

CAP_SECONDS = 5
CAP_BYTES = 3 * 10**9  # of address space, of which the libraries take about a third
DEVICE = load_device()
TOKENS = [
    *"\"',;\t\n\r #.-+()[]{}/%=\\\0\x1aµ²٣",
    *("", "0", "-1", "999", "1e308", "1e-320", "nan", "inf", "9" * 400, "0x" + "f" * 5000, "1,234"),
    *("shot", "time", "onset", "event", "t_end", "time_until", "(kV)", "ms", "degC", "m^9", "**"),
    *("31/02/2025", "10:42", "false", "[]", "{}", '""', "XFD1048576", "1979-05-27"),
]
SHOT_TABLE = """Shot #,date,beta_n,ech_power (kW),onset_ms,stable_until,event,fault,launch,start
1,04/03/2025 13:05,3.2,"2,125.5",2845,,1,,co,1
2,14/03/2025,3,500 kW,,5.5,0,no,counter,1
"""
INTERVALS = "shot;category;t_start;t_end\n;;ms;ms\n1;0;0;2000,5\n1;1;2000,5;3000\n1;2;3000;3500\n"
LONG_TABLE = "shot,time,beta_n,ip (kA),p_ech,n1rms,time_until,censored,time_domain\n" + "".join(
    f"1,{t},3,1200,2e6,{t}e-3,{5 - t},0,2\n" for t in range(1, 5)
)
Reader = Callable[[Path], object]


def mutated(content: bytes, rng: random.Random) -> bytes:
    """With a few words replaced, repeated or inserted, or bytes changed."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        word = rng.choice(list(re.finditer(rb"[\w.]+|.", content or b" ", re.S)))
        token = rng.choice(TOKENS).encode()
        repeated = rng.choice([word[0], token])[:20] * rng.choice([2, 50, 5000])
        new = rng.choice([token, token, word[0] + token, repeated, rng.randbytes(1)])
        content = content[: word.start()] + new + content[word.end() :]
    return content


def flipped(content: bytes, rng: random.Random) -> bytes:
    changed = bytearray(content)
    for _ in range(rng.choice([1, 3, 10])):
        changed[rng.randrange(len(changed))] = rng.randrange(256)
    return bytes(changed)


def workbook(content: bytes, rng: random.Random) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
        for name in old.namelist():
            new.writestr(name, mutated(old.read(name), rng) if "sheet1" in name else old.read(name))
    return packed.getvalue()


def hdf5(datasets: dict[str, np.ndarray], rng: random.Random) -> bytes:
    """A well-formed file with a few datasets of the wrong shape, type, values or attributes."""
    image, spoiled = io.BytesIO(), rng.sample(sorted(datasets), rng.choice([1, 2]))
    with h5py.File(image, "w") as file:
        for name, values in datasets.items():
            if name not in spoiled:
                file[name] = values
                continue
            odd = rng.choice([np.nan, np.inf, 0, -1, 1e300])
            forms = [values[:0], values[:1], values.T, values[None], values[::-1], values.flat[0]]
            forms += [values.astype("S8"), np.full(values.shape, odd), values == values[0]]
            file[name] = rng.choice(forms)
            attribute = rng.choice(["units", "_FillValue", "scale_factor", "missing_value"])
            file[name].attrs[attribute] = rng.choice(["ms", "x", 2.0, [1, 2], []])
    return image.getvalue()


def targets(rng: random.Random) -> dict[str, tuple[Callable[[], bytes], Reader]]:
    """For each parser, how to make an input and how to read it."""

    def shot(path: Path) -> object:
        return fetch_shot(path, DEVICE, 1)

    def text(*seeds: str) -> Callable[[], bytes]:
        return lambda: mutated(rng.choice(seeds).encode(), rng)

    frame, book = pd.read_csv(io.StringIO(LONG_TABLE)), io.BytesIO()
    pd.read_csv(io.StringIO(SHOT_TABLE)).to_excel(book, index=False)
    parquet, columns = frame.to_parquet(), {name: frame[name].to_numpy() for name in frame}
    classic = bytes(frame.drop(columns="ip (kA)").to_xarray().to_netcdf(engine="scipy"))
    one = np.ones(60)
    group = {"ip": 1e6 * one, "betan": 3 * one, "bmtpwrtar": 3 * one, "n1rms": one}
    group |= {"ech_pwr_total": 1e6 * one, "EC.RHO_ECH": one / 2, "EC.QRFE": np.ones((9, 60))}
    group |= dict.fromkeys(("ech_pwr", "ech_polang", "ech_aziang"), np.full((2, 60), 110.0))
    group |= {"qpsi_EFIT01": np.ones((60, 9)), "t_ip_flat_sql": np.array([900.0])}
    fetched = {"times": 100.0 * np.arange(60)} | {f"1/{name}": v for name, v in group.items()}
    site = 'format = 1\nextends = "DIII-D"\nhardware.tables.x2.angle = [100, 128]\nrho_points = 9\n'
    units = text("x10^19 m^-3", "Torr-L/s", "% m T/MA", "N / m**2")
    return {
        "shot table": (text(SHOT_TABLE, INTERVALS), shot),
        "long table": (text(LONG_TABLE), shot),
        "gzip": (lambda: flipped(gzip.compress(LONG_TABLE.encode(), mtime=0), rng), shot),
        "xlsx": (lambda: workbook(book.getvalue(), rng), shot),
        "Parquet": (lambda: flipped(parquet, rng), shot),
        "netCDF-3": (lambda: flipped(classic, rng), shot),
        "netCDF-4": (lambda: hdf5(columns, rng), shot),
        "data-fetching": (lambda: hdf5(fetched, rng), shot),
        "device file": (text(site, built_in_text()), load_device),
        "shot list": (text("shot\n1-5, 9 # good\n", SHOT_TABLE), lambda p: parse_shots([str(p)])),
        "unit": (units, lambda path: conversion(path.read_text("utf-8", "replace"), "kPa")),
    }


class Hang(BaseException):
    """No handler of a reader's errors may catch this."""


def give_up(*_: object) -> None:
    raise Hang(f"over {CAP_SECONDS} s")


def main(seconds: float = 120, seed: float = 0) -> int:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    signal.signal(signal.SIGALRM, give_up)
    parsers = targets(random.Random(seed))
    spent, slowest = dict.fromkeys(parsers, 0.0), dict.fromkeys(parsers, 0.0)
    counts: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        while sum(spent.values()) < seconds:
            name, path, began = min(spent, key=spent.get), Path(scratch, "input"), time.monotonic()
            make, read = parsers[name]
            path.write_bytes(make())
            faulthandler.dump_traceback_later(10 * CAP_SECONDS, exit=True)  # for a hang in C
            signal.alarm(CAP_SECONDS)
            try:
                read(path)
                counts[name, "read"] += 1
            except InputError:
                counts[name, "refused"] += 1
            except (Exception, Hang):
                counts[name, "failed"] += 1
                traceback.print_exc(-3)
                Path("fuzz-failures").mkdir(exist_ok=True)
                Path("fuzz-failures", f"{name} {counts.total()}").write_bytes(path.read_bytes())
            signal.alarm(0)
            spent[name] += (took := time.monotonic() - began)
            slowest[name] = max(slowest[name], took)
    print("| parser | read | refused | failed | slowest (s) |\n|-|-|-|-|-|")
    for name in parsers:
        row = " | ".join(str(counts[name, end]) for end in ("read", "refused", "failed"))
        print(f"| {name} | {row} | {slowest[name]:.2f} |")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"\n{counts.total()} inputs in {sum(spent.values()):.0f} s; at most {peak:.0f} MB")
    return int(any(end == "failed" for _, end in counts))


if __name__ == "__main__":
    sys.exit(main(*map(float, sys.argv[1:])))
