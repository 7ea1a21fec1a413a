"""No GPU is assumed, so a pretend one checks that every tensor is where it should be."""

import json
from dataclasses import replace

import kettles
import pytest
import torch
from joblib.externals.loky import ProcessPoolExecutor
from typer.testing import CliRunner

from nextshot import InputError
from nextshot.ui.cli import app


@pytest.fixture(scope="module")
def in_another_process():
    with ProcessPoolExecutor(1) as pool:
        yield lambda work, *arguments: pool.submit(work, *arguments).result()


@pytest.mark.slow
def test_training_on_a_gpu_gives_the_cpus_weights(in_another_process, tmp_path):
    def train(accelerator):
        from pretend_gpu import calls

        from nextshot.models.fast.network import PRESETS

        PRESETS["tiny"] = replace(PRESETS["tiny"], min_updates=1, hazard_updates=4)
        calls.clear()
        shots = map(kettles.kettle, range(12))
        model = kettles.trained(tmp_path / accelerator, shots, accelerator=accelerator)
        weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
        return weights, calls["sigmoid_backward"]

    (expected, on_cpu), (weights, on_gpu) = (
        in_another_process(train, accelerator) for accelerator in ("cpu", "pretend")
    )
    assert on_gpu > on_cpu == 0
    torch.testing.assert_close(weights, expected, atol=1e-3, rtol=1e-3)


def test_init_rolls_the_prior_out_on_a_gpu(
    in_another_process, tmp_path, virtual_archive, tiny_model
):
    start = ["--archive", str(virtual_archive.folder), "--model", str(tiny_model.folder)]

    def chance(accelerator):
        from pretend_gpu import calls

        from nextshot.ui.cli import app

        def run(command, *options):
            arguments = [command, str(tmp_path / accelerator), *options, "--json"]
            return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

        calls.clear()
        run("init", *start, "--reference", "199000", "--accelerator", accelerator)
        return run("propose", "--set", "beta_n=3.1")["forecast"]["p_stable"], calls["bmm"]

    (expected, on_cpu), (found, on_gpu) = (
        in_another_process(chance, accelerator) for accelerator in ("cpu", "pretend")
    )
    assert on_gpu > on_cpu == 0
    assert found == pytest.approx(expected, abs=0.01)


def test_a_gpu_that_would_go_unused_is_refused(virtual_archive):
    arguments = ["replay", str(virtual_archive.folder), "--accelerator", "cuda"]
    with pytest.raises(InputError, match="Add --model"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
