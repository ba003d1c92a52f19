"""What prediction does to its process, and prediction in worker processes."""

import gc
import sys

import pytest
from support import SENTENCES

import kg2019
from kg2019.inference import predictor
from kg2019.parallel import processes


@pytest.fixture
def workers(monkeypatch):
    """The processes that the pool starts."""
    started, start_process = [], processes.start_process

    def record_process(*arguments, **options):
        started.append(process := start_process(*arguments, **options))
        return process

    monkeypatch.setattr(processes, "start_process", record_process)
    return started


def test_predict_files_leaves_the_interpreter_settings_alone(bundled, tmp_path):
    def generate_rows():
        for text in SENTENCES * 40:  # several chunks
            observed.add((sys.getswitchinterval(), gc.get_threshold()))
            yield {"text": text}

    observed = {(sys.getswitchinterval(), gc.get_threshold())}
    bundled.predict_files(generate_rows(), tmp_path / "out.jsonl")
    assert len(observed) == 1


@pytest.mark.slow
@pytest.mark.parametrize("model_class", [kg2019.Extractor, kg2019.CoreEntityRecognizer])
def test_many_threads_use_processes_only_for_long_inputs_and_predict_the_same(model_class, workers, monkeypatch):
    monkeypatch.setattr(predictor, "get_memory_limit", lambda: sys.maxsize)
    model = model_class.load(threads=6)
    chunks = [[f"{text}{index}" for text in SENTENCES] for index in range(7)]
    expected = list(model.predict_chunks(chunks))
    assert list(model.predict_in_parallel(chunks[:3])) == expected[: 3 * len(SENTENCES)]
    assert not workers
    assert list(model.predict_in_parallel(chunks)) == expected
    assert len(workers) == 2
