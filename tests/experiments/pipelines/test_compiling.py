from unittest.mock import Mock

import numba
import pytest

from candy_bio.baselines import load_pipeline
from candy_bio.baselines.verification.matchers import FunctionMatcher
from candy_bio.experiments.pipelines import compiling


@pytest.mark.parametrize(("own_matcher", "compiles", "helpers"), [(False, 2, 1), (False, 0, 0), (True, 1, 0)])
def test_one_helper_starts_if_a_built_in_pipeline_meets_the_compiler(
    monkeypatch, own_matcher, compiles, helpers
):
    monkeypatch.setattr(compiling, "start_processes", start := Mock())
    *steps, matcher = load_pipeline("mc", "finger")
    with compiling.compiling_ahead([*steps, FunctionMatcher(max) if own_matcher else matcher], "finger"):
        for _ in range(compiles):
            numba.njit(lambda: 1)()
    assert start.call_count == start.return_value.shutdown.call_count == helpers
    for (rehearse, plain_steps, anatomy), _ in start.return_value.submit.call_args_list:
        monkeypatch.setattr(type(plain_steps[-1]), "compare", compare := Mock())
        rehearse(plain_steps, anatomy)
        assert compare.call_args.args[0][0].dtype == bool
