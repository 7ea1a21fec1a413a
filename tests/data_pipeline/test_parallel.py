import logging
import os
import signal
import time

import kettles
import pandas as pd
import pytest
import torch
from native_layouts import write_data_fetching

from nextshot.data_pipeline import parallel
from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError, NextshotError
from nextshot.data_pipeline.ingest.pipeline import ingest
from nextshot.data_pipeline.parallel import SERIAL, Workers
from nextshot.sim.plants.registry import simulate
from nextshot.sim.replay import replay_history

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
PRIVATE = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


@pytest.fixture(scope="module")
def client():
    """A real scheduler on loopback, with two workers that are restarted if they die."""
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **PRIVATE) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("parallel") / "archive", 40)


def ingested(archive, folder, workers):
    table = folder.with_suffix(".csv")
    shots = list(archive.read())
    pd.concat(
        pd.DataFrame(
            {"shot": number, "time": archive.device.times}
            | {name: shots[number % 40].signals[name] for name in ("ip", "beta_n", "n1rms")}
        )
        for number in range(1, 121)
    ).to_csv(table, index=False)
    ingest(folder, [table], workers=workers)
    return [
        (shot.info.shot, shot.info.survived, shot.info.settings, shot.signals["beta_n"].tobytes())
        for shot in Archive.open(folder).read()
    ]


def trained(archive, folder, workers):
    weights = kettles.trained(folder, map(kettles.kettle, range(20)), workers).state_dict()
    return torch.cat([tensor.flatten() for tensor in weights.values()]).tolist()


def replayed(archive, folder, workers):
    options = {"seeds": 2, "until": archive.infos[9].shot, "scratch": folder}
    return replay_history(archive, None, ["nextshot", "random"], workers=workers, **options).runs


class Unlucky:
    """Workers of which the first to finish a task is killed before it can hand the result in."""

    def __init__(self, workers, marker):
        self.workers, self.marker = workers, marker

    def map(self, work, tasks):
        marker, caller = self.marker, os.getpid()

        def work_and_die_once(task):
            result = work(task)
            assert os.getpid() != caller
            try:
                marker.touch(exist_ok=False)
            except FileExistsError:
                return result
            os.kill(os.getpid(), signal.SIGKILL)

        return self.workers.map(work_and_die_once, tasks)


@pytest.mark.parametrize("job", [ingested, trained, replayed])
@pytest.mark.slow
def test_a_cluster_gets_the_serial_result_even_if_a_worker_is_killed(
    job, archive, client, tmp_path
):
    cluster, marker = Workers(scheduler=client.scheduler.address), tmp_path / "killed"
    serial = job(archive, tmp_path / "serial", SERIAL)
    assert serial
    assert job(archive, tmp_path / "cluster", cluster) == serial
    assert job(archive, tmp_path / "unlucky", Unlucky(cluster, marker)) == serial
    assert marker.exists()


@pytest.mark.slow
def test_a_workers_threads_do_not_share_a_seed(client):
    def draw(seed):
        torch.manual_seed(seed)
        time.sleep(0.02)
        return torch.rand(1).item()

    drawn = list(Workers(scheduler=client.scheduler.address).map(draw, range(12)))
    assert drawn == [draw(seed) for seed in range(12)]


@pytest.mark.slow
def test_a_cluster_finds_files_that_are_named_from_the_callers_folder(
    archive, client, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_data_fetching(tmp_path / "shots.h5", [*archive.read([199000, 199001])])
    cluster = Workers(scheduler=client.scheduler.address)
    for status in ("added", "unchanged"):
        assert ingest("A", "shots.h5", workers=cluster).summary()[status] == 2
    assert ingest("B", "A", workers=cluster).kept == [199000, 199001]


@pytest.mark.slow
def test_a_dead_local_process_is_explained():
    with pytest.raises(NextshotError, match="fewer --processes"):
        list(Workers(processes=2).map(os._exit, [1, 1]))


@pytest.mark.slow
def test_an_empty_cluster_is_waited_for_and_not_in_silence(monkeypatch):
    monkeypatch.setattr(parallel, "PATIENCE", 0.1)
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp", **PRIVATE) as empty:
        said = []
        log = logging.getLogger(parallel.__name__)
        monkeypatch.setattr(log, "warning", lambda text: (said.append(text), empty.scale(1)))
        assert list(Workers(scheduler=empty.scheduler.address).map(abs, [-1, -2])) == [1, 2]
    assert "no workers" in said[0]


@pytest.mark.slow
def test_a_lost_scheduler_is_explained():
    with distributed.LocalCluster(n_workers=1, processes=False, protocol="tcp", **PRIVATE) as lost:
        results = Workers(scheduler=lost.scheduler.address).map(abs, range(20))
        assert next(results) == 0
    with pytest.raises(NextshotError, match="was lost"):
        list(results)


@pytest.mark.slow
def test_local_processes_keep_the_order():
    results = list(Workers(processes=2).map(lambda task: (task, os.getpid()), range(20)))
    assert [task for task, _ in results] == list(range(20))
    assert os.getpid() not in {process for _, process in results}


@pytest.mark.slow
def test_a_tasks_error_reaches_the_caller(client):
    def refuse(task):
        raise InputError(f"no {task}")

    for workers in (Workers(processes=2), Workers(scheduler=client.scheduler.address)):
        with pytest.raises(InputError, match="no 1"):
            list(workers.map(refuse, [1, 2]))


def test_a_malformed_address_is_explained():
    with pytest.raises(InputError, match="No Dask scheduler answers"):
        list(Workers(scheduler="nonsense://").map(abs, [1]))
