"""What a fit and its model are said to take, and a document whose shapes are wrong."""

import json

import numpy as np
import pandas as pd
import pytest

import glmengine
from glmengine import GlmError, Model, Spec, Table, estimate_memory


def test_the_memory_estimate_covers_the_cross_products_of_two_wide_factors():
    rows = np.arange(6000)
    table = Table.from_pandas(pd.DataFrame({"y": rows, "a": rows % 3000, "b": (rows % 1000).astype(str)}))
    assert (
        estimate_memory(table, Spec("y ~ factor(a) + b")) > 3 * 8 * 4000 * 1000 > estimate_memory(table, Spec("y ~ b"))
    )


def test_a_models_size_counts_its_levels(frame):
    model = glmengine.fit("level ~ g", frame.assign(g=frame.g * 50_000)).model
    assert model.nbytes > 4 * 50_000


@pytest.mark.parametrize(("formula", "text"), [("level ~ x", "I(poly(z, 2))"), ("level ~ ns(x, 2)", "x")])
def test_a_variable_must_have_the_width_that_it_claims(frame, formula, text):
    model = glmengine.fit(f"{formula} + I(poly(z, 2))", frame).model
    assert Model.from_json(model.to_json()).encoding.variables == model.encoding.variables
    document = json.loads(model.to_json())
    document["encoding"]["variables"][0]["text"] = text
    with pytest.raises(GlmError, match="a basis"):
        Model.from_json(json.dumps(document).encode())
