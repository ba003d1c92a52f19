from dataclasses import asdict, fields

import pytest
from support import ROOT, SAMPLE_TEXT, SAMPLE_TRIPLE, make_row

from kg2019 import UserError
from kg2019.config.parsing import apply_overrides
from kg2019.core_entity.settings import CoreSettings
from kg2019.text.windows import split_into_windows
from kg2019.training.schedule import resolve_schedule
from kg2019.triples.data.dataset import prepare_dataset
from kg2019.triples.settings import PRESETS, Settings
from kg2019.utils import resources


def test_overrides_are_parsed_by_field_type():
    overrides = {
        "dilations": "1, 2",
        "gates": "OFF",
        "subject_encoder": "LSTM",
        "learning_rate": "1e-4",
        "epochs": "auto",
    }
    expected = Settings(dilations=(1, 2), gates=False, subject_encoder="lstm", learning_rate=1e-4)
    assert apply_overrides(Settings(epochs=3), overrides) == expected


@pytest.mark.parametrize("preset", PRESETS.values())
def test_settings_round_trip(preset):
    settings = resolve_schedule(preset, 1000)
    assert apply_overrides(Settings(), asdict(settings)) == settings


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("dilation", "1", "Did you mean one of: dilations"),
        ("dilations", "", "integers from 1"),
        ("epochs", "2.5", "integers"),
        ("window", 513, "to 512"),
        ("learning_rate", "nan", "numbers from"),
        ("head_kernel_size", 2, "1 or 3"),
        ("gates", "maybe", "true or false"),
        ("subject_encoder", "rnn", "gru or lstm or ends"),
    ],
)
def test_invalid_setting_error_lists_valid_values(name, value, message):
    with pytest.raises(UserError, match=message):
        apply_overrides(Settings(), {name: value})


def test_competition_preset_matches_published_schedule():
    settings = resolve_schedule(PRESETS["competition"], 173_000)
    assert (settings.batch_size, settings.epochs, settings.average_decay, settings.warmup_steps) == (
        64,
        120,
        0.9999,
        2704,
    )


def test_competition_preset_reads_whole_rows_in_float32():
    rows = [make_row(f"{SAMPLE_TEXT}{number}", SAMPLE_TRIPLE) for number in range(3)]
    settings, text = prepare_dataset(rows, None, None, PRESETS["competition"]).settings, SAMPLE_TEXT * 30
    assert len(list(split_into_windows(text, settings.window, settings.across_sentences))) == 1
    assert settings.precision == "float32"


def test_manual_documents_every_setting():
    manual = (ROOT / "docs/settings.md").read_text("utf-8")
    assert [field.name for field in fields(Settings) + fields(CoreSettings) if f"`{field.name}`" not in manual] == []


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_core_count_respects_cgroup_quota(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources.os, "process_cpu_count", lambda: 64)
    assert resources.get_core_count() == cores


def test_model_saved_without_a_setting_keeps_its_behaviour():
    settings = Settings.from_config({"settings": {}, "schema": []})
    assert (settings.normalize, settings.rule_set, settings.context) == (False, "original", "sentence")
    assert not CoreSettings.from_config({"settings": {}}).normalize
    assert Settings.from_config({"settings": asdict(Settings())}) == Settings()
