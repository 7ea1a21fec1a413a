"""Unit conversion, and the check that catches a signal stored in another unit than it claims."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import product, starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from nextshot.data_pipeline.errors import InputError

if TYPE_CHECKING:
    from nextshot.data_pipeline.device.description import Signal

# Far enough apart to be told from one another by a signal's size.
GUESSED = ["s", "ms", "us", "A", "kA", "MA", "W", "kW", "MW", "J", "kJ", "MJ", "T", "G", "1"]
GUESSED += ["eV", "keV", "Pa", "kPa", "MPa", "Hz", "kHz", "m", "cm", "m^3", "cm^3"]
GUESSED += ["m^-3", "cm^-3", "1e19 m^-3", "W/m^3", "kW/m^3", "MW/m^3"]
CASED = {unit.lower(): unit for unit in (*GUESSED, "V", "kV", "mV", "mT", "MHz", "GHz", "N", "L")}
# pint's own gauss is not a multiple of the tesla, and its psi is a pressure.
DEFINITIONS = ["Gs = 1e-4 * tesla", "psin = [normalised_flux]", "fwhm = [full_width]"]
DEFINITIONS += ["centigrade = [celsius]"]  # no multiple of the kelvin
ALIASES = {
    r"(?i)^%\W*(m\W*T|T\W*m)\W*MA(\^?-1)?$": "1",  # the customary unit of beta_n
    r"(?i)^(a\.? ?u\.?|arb.*|(norm(ali[sz]ed|\.)? ?)?(rho|ρ)(_?(n|t|tor|norm))?)$": "1",
    r"(?i)^norm(ali[sz]ed|\.)?$": "1",
    r"(?i)^(rho\W+)?1?-? ?(σ|sigma|std)(\W+rho)?$": "1",
    r"(?i)(°|\bo|\bdeg(rees?)?)[ _.]?C(elsius)?\b|\bcelsius\b": "centigrade",
    r"(?i)(psi|ψ)_?n(orm)?": "psin",
    r"\b([kmμ]?)(G|(?i:gauss))\b": r"\1Gs",
    r"\bNt?-?m\b": "N m",
    "(?i)torr": "torr",
    "(?i)amps": "A",
    r"\bM(s|T)\b": r"m\1",
}
_REMARKS = (
    r"^in |\b(since|blank|empty)\b.*|\b(efit\w*|set(point)?|target|requested|programmed"
    r"|measured|achieved|actual|delivered|total|mean|average|approx)\b"
)
_POWER_OF_TEN = r"(?:[x×*]? ?(?:(?:1\.?0*)?[eE]|10\^|10(?=[12]\d|-))([+-]?\d\d?)|1)?[ x×*]*+"
_TERM = r"(/?) ?([^\W\d_]++|[%°])\^?(-?\d)?[ *·⋅._-]*+"
_PLAIN = str.maketrans("−", "-", "{}()[]$\0")


class UnitError(InputError):
    """A stated unit that is unknown, or is not one of the quantity's."""


def stated_unit(label: object) -> str | None:
    """The unit in a heading's brackets or a file's attribute; None if it states none."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    text = re.sub(_REMARKS, "", text[:100], flags=re.I).translate(_PLAIN).strip(" ,;")
    return None if text.lower() in ("", "-", "–", "1", "none", "n/a", "unitless") else text


def conversion(source: str | None, target: str) -> float:
    """The factor that takes a value from one unit to another; 1 if `source` is None."""
    if (factor := 1.0 if source in (None, target) else _factor(source, target)) is None:
        wanted = "a pure number" if target == "1" else target
        raise UnitError(f"{source} can't be converted to {wanted}")
    return factor


def convertible(source: str, target: str) -> bool:
    return source == target or _factor(source, target) is not None


def known_unit(text: str | None) -> str | None:
    """`text`, if it is a unit of anything."""
    return text if text and _quantity(text, lambda word: CASED.get(word.lower(), word)) else None


@lru_cache(4096)
def _factor(source: str, target: str) -> float | None:
    """By the unit as it is written, or else as it was before it lost its case, as in ip_ma."""
    cased = CASED | {"g": "Gs"} | {word.lower(): word for word in re.findall(r"\w+", target)}
    cased["c"] = "centigrade"
    if target in ("A", "W", "J"):
        del cased[f"m{target.lower()}"]  # milli is as likely as mega
    spellings = (str, lambda word: cased.get(word.lower(), word.lower()))
    new = next(filter(None, (_quantity(target, spell) for spell in spellings)), None)
    for old in starmap(_quantity, product((source, source.replace(" ", "")), spellings)):
        if old and new and old.units == new.units:
            return float(f"{old.magnitude / new.magnitude:.14g}")
    return 1.0 if source.lower().replace(" ", "") == target.lower().replace(" ", "") else None


def _quantity(text: str, spell: Callable[[str], str]) -> Any:
    """A unit in pint's root units, or None. pint gets single words: it would evaluate 9**9**9."""
    text = unicodedata.normalize("NFKC", text[:100]).translate(_PLAIN).replace("**", "^").strip()
    for spelling, meaning in ALIASES.items():
        text = re.sub(spelling, meaning, text)
    if not text or not (parts := re.fullmatch(f"{_POWER_OF_TEN}((?:{_TERM}){{0,5}})", text)):
        return None
    registry = _registry()
    try:
        quantity = registry.Quantity(10.0 ** int(parts[1] or 0))
        for per, word, power in re.findall(_TERM, parts[2]):
            unit = registry.Quantity(1.0, registry.get_name(spell(word).replace("°", "deg")))
            quantity = quantity * unit ** (int(power or 1) * (-1 if per else 1))
        quantity = quantity.to_root_units()
    except (AttributeError, TypeError, ArithmeticError):  # undefined, or not a mere multiple
        return None
    return quantity if 1e-99 < quantity.magnitude < 1e99 else None


@cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry()
    for definition in DEFINITIONS:
        registry.define(definition)
    return registry


def true_unit(values: np.ndarray, unit: str, signal: "Signal", can_idle: bool = False) -> str:
    """The unit that `values` are really in: `unit`, unless their size rules that out.

    A signal that `can_idle`, such as a heating power, may be tiny because it is only noise.

    Raises:
        InputError: They are too large, and no single other unit explains it.
    """
    if signal.typical is None:
        return unit
    values = values[:, ::4] if values.ndim == 2 else values  # a few radii tell a profile's size
    known = values[np.isfinite(values)]
    if not len(sizes := np.abs(known[known != 0])):
        return unit
    rank = int(0.98 * (len(sizes) - 1))
    level = float(np.partition(sizes, rank)[rank])
    low, high = signal.typical
    claimed = level * conversion(unit, signal.unit)
    if low <= claimed <= high or (claimed < low and can_idle and _is_noise(known, level)):
        return unit
    # A few kA is what a shot without plasma reads.
    others = [u for u in GUESSED if convertible(u, signal.unit) and (u != "kA" or claimed > high)]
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
