"""Heat transport and current diffusion by TORAX, for a plasma of DIII-D's size."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nextshot.data_pipeline.errors import InputError

STEP, END = 0.1, 5.0
CELLS = 40
RHO = (np.arange(CELLS) + 0.5) / CELLS
TIMES = STEP * np.arange(round(END / STEP) + 1)


class Inputs(NamedTuple):
    """What one run is given, in MA, MW, rho and s.

    Attributes:
        split: Half of the ECH lands this far inside `center`, and half as far outside.
    """

    ip: float
    beams: float
    center: float
    width: float
    power: float
    split: float
    window: tuple[float, float]


def solve(inputs: Inputs) -> dict[str, np.ndarray]:
    """(time,) scalars and (time, rho) profiles at `TIMES[1:]` and `RHO`; currents in MA/m²."""
    run, cell_volumes = _compiled()
    aims = inputs.center + inputs.split * np.array([[-1], [1]])
    shape = np.exp(-0.5 * ((RHO - aims) / inputs.width) ** 2).sum(0)
    on, off = inputs.window
    heated = (on - STEP / 2 < TIMES) & (off + STEP / 2 > TIMES)
    deposition = np.outer(1e6 * inputs.power * heated, shape / (shape @ cell_volumes))
    results = run(1e6 * inputs.ip, 1e6 * inputs.beams, deposition)
    return {name: np.asarray(values, np.float32) for name, values in results.items()}


@cache
def _compiled() -> tuple[Callable[..., dict[str, Any]], np.ndarray]:
    """A whole shot as one function, which compiles on its first call; and (rho,) m³ a cell."""
    try:
        import jax
        import torax
        from torax import experimental
    except ImportError as error:
        raise InputError('This plant needs TORAX. Install it: pip install ".[torax]".') from error
    step = experimental.make_step_fn(torax.ToraxConfig.from_dict(_config()))

    def run(ip: Any, beams: Any, deposition: Any) -> dict[str, Any]:
        scalar, array = experimental.TimeVaryingScalarUpdate, experimental.TimeVaryingArrayUpdate
        provider = step.runtime_params_provider.update_provider_from_mapping(
            {
                "profile_conditions.Ip": scalar(ip[None]),
                "sources.generic_heat.P_total": scalar(beams[None]),
                "sources.ecrh.extra_prescribed_power_density": array(
                    deposition, jax.numpy.asarray(RHO), jax.numpy.asarray(TIMES)
                ),
            }
        )

        def advance(before: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], dict[str, Any]]:
            after = step(*before, runtime_params_overrides=provider)
            return after, _read(*after)

        first = experimental.get_initial_state_and_post_processed_outputs(
            step, runtime_params_overrides=provider
        )
        return jax.lax.scan(advance, first, length=len(TIMES) - 1)[1]

    return jax.jit(run), np.asarray(step.geometry_provider(0.0).vpr) / CELLS


def _read(state: Any, derived: Any) -> dict[str, Any]:
    profiles = state.core_profiles
    return {
        "beta_n": derived.beta_N,
        "li": derived.li3,
        "wmhd": derived.W_thermal_total / 1e6,
        "te": profiles.T_e.value,
        "ti": profiles.T_i.value,
        "q": (profiles.q_face[1:] + profiles.q_face[:-1]) / 2,
        "bootstrap": derived.j_bootstrap / 1e6,
        "driven": derived.j_ecrh / 1e6,
    }


def _config() -> dict[str, Any]:
    """Bohm-gyroBohm transport, under a fixed density and pedestal."""
    temperature = {0.0: {0.0: 3.0, 1.0: 0.1}}
    return {
        "geometry": {
            "geometry_type": "chease",
            "geometry_file": "iterhybrid.mat2cols",
            "Ip_from_parameters": True,
            "R_major": 1.67,
            "a_minor": 0.6,
            "B_0": 1.9,
            "n_rho": CELLS,
        },
        "plasma_composition": {"main_ion": "D", "impurity": "C", "Z_eff": 1.8},
        "profile_conditions": {
            "Ip": 1e6,
            "T_e": temperature,
            "T_i": temperature,
            "T_e_right_bc": 0.1,
            "T_i_right_bc": 0.1,
            "n_e": {0.0: {0.0: 1.4, 1.0: 0.8}},
            "normalize_n_e_to_nbar": True,
            "nbar": 4.3e19,
            "n_e_right_bc": 2e19,
        },
        "numerics": {
            "t_final": END + STEP,
            "fixed_dt": STEP,
            "adaptive_dt": False,
            "evolve_current": True,
            "evolve_density": False,
        },
        "neoclassical": {"bootstrap_current": {"model_name": "sauter"}},
        "sources": {
            "generic_heat": {"P_total": 7e6, "gaussian_location": 0.1, "gaussian_width": 0.3},
            "ecrh": {},
            "ei_exchange": {},
            "ohmic": {},
        },
        "pedestal": {
            "model_name": "set_T_ped_n_ped",
            "set_pedestal": True,
            "T_e_ped": 0.9,
            "T_i_ped": 0.9,
            "n_e_ped": 3.5e19,
            "rho_norm_ped_top": 0.9,
        },
        "transport": {"model_name": "bohm-gyrobohm"},
        "solver": {"solver_type": "linear", "use_pereverzev": True},
        "time_step_calculator": {"calculator_type": "fixed"},
    }
