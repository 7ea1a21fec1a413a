"""Unit conversion, and the check that catches a signal stored in another unit than it claims."""

import re
from typing import TYPE_CHECKING

import numpy as np

from nextshot.data_pipeline.errors import InputError

if TYPE_CHECKING:
    from nextshot.data_pipeline.device.description import Signal

FAMILIES: tuple[dict[str, float], ...] = (
    {"s": 1, "ms": 1e-3, "us": 1e-6},
    {"A": 1, "kA": 1e3, "MA": 1e6},
    {"W": 1, "kW": 1e3, "MW": 1e6},
    {"J": 1, "kJ": 1e3, "MJ": 1e6},
    {"T": 1, "mT": 1e-3, "G": 1e-4},
    {"eV": 1, "keV": 1e3},
    {"Pa": 1, "kPa": 1e3, "MPa": 1e6},
    {"Hz": 1, "kHz": 1e3},
    {"m": 1, "cm": 1e-2, "mm": 1e-3},
    {"m^3": 1, "cm^3": 1e-6},
    {"m^-3": 1, "cm^-3": 1e6, "1e19 m^-3": 1e19, "1e13 cm^-3": 1e19, "1e20 m^-3": 1e20},
    {"W/m^3": 1, "kW/m^3": 1e3, "MW/m^3": 1e6, "W/cm^3": 1e6},
    {"1": 1, "%": 1e-2},
)
# Too near another unit to be told from it by a signal's size.
NEVER_GUESSED = {"mT", "1e20 m^-3", "1e13 cm^-3", "mm", "%"}
SPELLINGS = {"sec": "s", "seconds": "s", "msec": "ms", "amps": "A", "amperes": "A", "watts": "W"}
SPELLINGS |= {"tesla": "T", "gauss": "G", "joules": "J", "milliseconds": "ms", "meters": "m"}


def _key(unit: str) -> str:
    plain = unit.lower().translate(str.maketrans("µμ³⁻¹⁹²⁰", "uu3-1920"))
    plain = re.sub(r"10\^?(?=\d\d)", "1e", re.sub(r"[\s{}*×]", "", plain)).replace("^", "")
    return re.sub(r"^(1e\d\d|1?)/(c?m)3$", r"\1\2-3", plain).replace("1m-3", "m-3")


_BY_KEY = {_key(unit): unit for family in FAMILIES for unit in family} | SPELLINGS
_FAMILY = {unit: family for family in FAMILIES for unit in family}


def known_unit(text: str | None) -> str | None:
    """The usual spelling of a unit, or None if it isn't one that nextshot converts."""
    return text if text is None or text in _FAMILY else _BY_KEY.get(_key(text))


def conversion(source: str | None, target: str) -> float:
    """The factor that takes a value from one unit to another; 1 if `source` is None."""
    if source is None or source == target:
        return 1.0
    old, new = known_unit(source), known_unit(target)
    if old is None or new is None or new not in _FAMILY[old]:
        raise InputError(f"{source} can't be converted to {target}")
    return _FAMILY[old][old] / _FAMILY[old][new]


def convertible(source: str | None, target: str) -> bool:
    """Whether both are known units of one quantity."""
    old, new = known_unit(source), known_unit(target)
    return old is not None and new in _FAMILY[old]


def true_unit(values: np.ndarray, unit: str, signal: "Signal", can_idle: bool = False) -> str:
    """The unit that `values` are really in: `unit`, unless their size rules that out.

    A signal that `can_idle`, such as a heating power, may be tiny because it is only noise.

    Raises:
        InputError: They are too large, and no single other unit explains it.
    """
    known = values[np.isfinite(values)]
    sizes = np.abs(known[known != 0])
    if signal.typical is None or not len(sizes):
        return unit
    rank = int(0.98 * (len(sizes) - 1))
    level = float(np.partition(sizes, rank)[rank])
    low, high = signal.typical
    claimed = level * conversion(unit, signal.unit)
    if low <= claimed <= high or (claimed < low and can_idle and _is_noise(known, level)):
        return unit
    others = _FAMILY.get(known_unit(signal.unit) or "", {}).keys() - NEVER_GUESSED
    if claimed < low:
        # A few kA is what a shot without plasma reads.
        others -= {"kA"}
    fits = [other for other in others if low <= level * conversion(other, signal.unit) <= high]
    if len(fits) == 1:
        return fits[0]
    if claimed < low:
        return unit
    raise InputError(f"it reaches {claimed:.3g} {signal.unit}, where {high:g} is the most expected")


def reread_as(name: str, claimed: str, unit: str) -> str:
    """The flag for a quantity whose true unit is not the one claimed."""
    return f"{name} is implausible in {claimed}, so it is read as {unit}"


def _is_noise(values: np.ndarray, level: float) -> bool:
    """Whether a small signal is an idle channel's noise and offset, and not a waveform."""
    if np.mean(values < -0.3 * level) > 0.05:
        return True
    jitter = float(np.median(np.abs(np.diff(values)))) if len(values) > 2 else 0.0
    if jitter == 0:
        return len(values) > 20 and int(np.count_nonzero(values)) < 5
    return float(np.std(values)) < 2.5 * jitter or level < 10 * jitter


def without_outliers(values: np.ndarray, signal: "Signal") -> np.ndarray:
    """`values`, in the signal's unit, with a gap for each that is infinite or implausible."""
    low, high = signal.plausible or (-1e38, 1e38)
    return np.where((values >= low) & (values <= high), values, np.nan)
