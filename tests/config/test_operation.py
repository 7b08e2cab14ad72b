"""The settings and guards of unattended runs."""

import os
from pathlib import Path

import pytest
from servers import free_port
from support import Command

from soffit.config.errors import BadInputError, first_line
from soffit.config.settings import Settings, load_settings
from soffit.infra.scratch import scratch_folder
from soffit.infra.worker_process import run_in_subprocess
from soffit.tasks.scan import worker_pool


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('cron = "at two"', "minute, hour"),
        ('cron = "0 25 * * *"', "minute, hour"),
        ('timezone = "CEST+1"', "America/Chicago"),
        ("dask = 0", "number of workers"),
        ('dask = "scheduler:8786"', "tcp://host:8786"),
        ('sources = ["s3://key:hunter2@bucket/a"]', "AWS_"),
        ('sources = ["s3://key:hun/ter2@bucket/a"]', "AWS_"),
        ('sources = ["s3://bucket/a.tif?X-Amz-Signature=hunter2"]', "AWS_"),
        ('sources = ["https://user:hunter2@example.invalid"]', "s3://bucket/prefix"),
        ('s3_endpoint_url = "http://key:hunter2@127.0.0.1"', "user or password"),
        ('prefect_api_url = "http://key:hun/ter2@127.0.0.1"', "user or password"),
        ('webhook_url = "example.invalid/hunter2"', "https://"),
    ],
)
def test_a_wrong_setting_is_refused_without_repeating_a_secret(line, expected, tmp_path):
    (tmp_path / "a.toml").write_text(line)
    with pytest.raises(BadInputError, match=expected) as refusal:
        load_settings(tmp_path / "a.toml")
    assert "ter2" not in str(refusal.value)


def test_a_library_s_message_loses_its_password_and_signature():
    said = first_line(OSError("No http://key:hunter2@store/a.tif?X-Amz-Signature=hunter2 here"))
    assert said == "No http://***@store/a.tif?*** here"


def test_settings_reach_a_child_process_whole(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text(
        'sources = ["мост, 2", "s3://a/b c"]\ndask = 2\nwebhook_url = "http://127.0.0.1:1/a"\n'
    )
    settings = load_settings(tmp_path / "a.toml", home=tmp_path)
    assert settings.sources == (str(tmp_path / "мост, 2"), "s3://a/b c")
    for name, value in settings.as_variables().items():
        monkeypatch.setenv(name, value)
    assert dict(load_settings()) == dict(settings)


def test_each_gpu_gets_one_worker(monkeypatch):
    monkeypatch.setattr(worker_pool, "gpu_count", lambda _: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    workers = worker_pool.plan_workers(Settings(cores=8))
    given = [(each["CUDA_VISIBLE_DEVICES"], each["SOFFIT_CORES"]) for each, _ in workers]
    assert given == [("5", "4"), ("7", "4")]
    with pytest.raises(BadInputError, match="a GPU each"):
        worker_pool.plan_workers(Settings(), 3)


def test_a_surface_that_hangs_its_reader_is_bad_input(tmp_path):
    os.mkfifo(tmp_path / "dsm.tif")
    with pytest.raises(BadInputError, match="hung"):
        run_in_subprocess(1, Path.read_bytes, tmp_path / "dsm.tif")


def test_scratch_in_use_is_left_and_a_dead_process_s_is_cleared(tmp_path):
    with scratch_folder(tmp_path) as living:
        (dead := living.with_name("dead")).mkdir()
        dead.with_suffix(".lock").touch()
        with scratch_folder(tmp_path):
            assert (living.exists(), dead.exists()) == (True, False)


def test_the_webhook_is_told_when_the_database_is_down(home, webhook, tmp_path):
    url = f"postgresql://user:hunter2@127.0.0.1:{free_port()}/bridges"
    soffit = Command(SOFFIT_HOME=home, SOFFIT_DATABASE_URL=url, SOFFIT_WEBHOOK_URL=webhook.url)
    soffit.refusal("run", tmp_path)
    (told,) = webhook.told
    assert "Connection refused" in told["stopped_runs"][0]["error"]
    assert "hunter2" not in str(told)
