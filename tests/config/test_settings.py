"""Where settings come from, and which source wins."""

import pytest

from soffit.config.errors import BadInputError
from soffit.config.settings import Settings, load_settings


def test_flags_outrank_variables_which_outrank_the_file(tmp_path, monkeypatch):
    (tmp_path / "soffit.toml").write_text(
        '\ufeffsurvey_days = 3\ndevice = "cuda"\nbundle = "mine"\n'
    )
    monkeypatch.setenv("SOFFIT_HOME", str(tmp_path))
    monkeypatch.setenv("SOFFIT_DEVICE", "auto")
    settings = load_settings()
    assert (settings.survey_days, settings.device, settings.bundle) == (
        3,
        "auto",
        tmp_path / "mine",
    )
    assert load_settings(device="cpu").device == "cpu"


def test_a_misspelt_setting_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text("survey_day = 3")
    with pytest.raises(BadInputError, match=r"'survey_day' in .* is not a setting"):
        load_settings(tmp_path / "a.toml")
    monkeypatch.setenv("SOFFIT_DATABSE_URL", "postgresql://")
    with pytest.raises(BadInputError, match="SOFFIT_DATABSE_URL is not a setting"):
        load_settings(home=tmp_path)


def test_empty_variables_and_those_of_the_tests_are_ignored(tmp_path, monkeypatch):
    for name, value in {"PORT": "", "MISSPELT": "", "TEST_ANYTHING": "1", "CORES": "3"}.items():
        monkeypatch.setenv(f"SOFFIT_{name}", value)
    settings = load_settings(home=tmp_path)
    assert (settings.port, settings.cores) == (8470, 3)
    assert settings.model_fields_set - {"cache_dir"} == {"home", "cores"}


def test_settings_made_directly_read_no_variable_and_no_file(tmp_path, monkeypatch):
    (tmp_path / "soffit.toml").write_text("survey_days = 3")
    monkeypatch.setenv("SOFFIT_PORT", "1")
    settings = Settings(home=tmp_path)
    assert (settings.survey_days, settings.port) == (7, 8470)
