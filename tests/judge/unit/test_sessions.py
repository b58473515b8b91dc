"""A session holds a copy of the weights, so none stays open longer than it is needed."""

from gate.judge.search.samples import SearchSamples
from tests.judge.unit.local import Pair, small


def test_an_onnx_original_is_unloaded_before_the_file_is_run(tmp_path):
    pair = Pair(tmp_path, small("y = Tanh(x)"), small("y = Tanh(x)"))
    backend = pair.runner.backend
    found = SearchSamples("quick", pair.sampler, pair.stage.answers).for_stage(pair.stage)
    of_whole_files = [each for each in backend.opened if isinstance(each.model, str)]
    assert found and of_whole_files
    assert [each.model for each in of_whole_files if each.session] == []
