import pytest

from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.units import conversion


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        *[("mA", "MA", 1e-9), ("MA", "mA", 1e9), ("A", "mA", 1e3), ("mW", "MW", 1e-9)],
        *[("ma", "MA", 1), ("ma", "mA", 1), ("KW", "MW", 1e-3), ("MS", "s", 1e-3)],
        *[("Ms", "s", 1e-3), ("K A", "A", 1e3)],
        *[("µs", "s", 1e-6), ("min", "s", 60), ("msec", "s", 1e-3)],
        *[("kV", "V", 1e3), ("Amps", "kA", 1e-3), ("Gauss", "mT", 0.1), ("kG", "T", 0.1)],
        *[("10¹³ cm⁻³", "1e19 m^-3", 1), ("x10^20/m3", "1e19 m^-3", 10), ("1/cc", "m^-3", 1e6)],
        *[("N / m^2", "kPa", 1e-3), ("Nt-m", "N m", 1), ("Nm", "N m", 1), ("%", "1", 0.01)],
        *[("mbar l/s", "Pa m^3/s", 0.1), ("Torr-L/s", "Torr L/s", 1), ("W/cm**3", "MW/m^3", 1)],
        *[("% m T/MA", "1", 1), ("ρ", "rho", 1), ("sigma", "rho", 1), ("arb. units", "a.u.", 1)],
        *[("normalized rho", "rho", 1), ("normalised", "1", 1), ("std", "rho", 1)],
        *[("degC", "°C", 1), ("℃", "Celsius", 1), ("C", "°C", 1), ("°C/ms", "degree_C/s", 1e3)],
        *[("rad", "degrees", 57.29577951), ("°", "degrees", 1), ("Widgets", "widgets", 1)],
    ],
)
def test_the_field_s_spellings(source, target, factor):
    assert conversion(source, target) == pytest.approx(factor, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *[("FWHM", "rho"), ("psi_n", "rho"), ("psi", "rho"), ("cm", "rho"), ("deg", "1")],
        *[("krad/s", "kHz"), ("degC", "K"), ("dBm", "W"), ("V", "MW"), ("ma", "A")],
        *[("9**9**9**9 s", "s"), ("100 kW", "MW"), ("a.u.", "MA"), ("°F", "°C"), ("K", "°C")],
    ],
)
def test_anything_else_is_refused_by_name(source, target):
    with pytest.raises(InputError) as refusal:
        conversion(source, target)
    assert source in str(refusal.value)
