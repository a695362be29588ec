"""After `warm_up`, no request waits for the compiler."""

import subprocess
import sys

SCRIPT = """
import numpy as np, pandas as pd, pyarrow as pa
from numba.core import event
import glmengine
from tests.reference.problems import random_problem

glmengine.warm_up()
with event.install_recorder("numba:compiler_lock") as compiling:
    for seed in range(150):
        problem = random_problem(seed)
        table = glmengine.Table.from_arrow(pa.table(problem["columns"]))
        try:
            spec = glmengine.Spec.from_options({"formula": problem["formula"], **problem["options"]})
            result = glmengine.Result(glmengine.fit_table(table, spec), table)
            result.predict(pd.DataFrame(problem["columns"])[:1], "confidence")
            result.residuals(), result.effects()
        except glmengine.GlmError:
            pass
        assert not compiling.buffer, problem["options"]
"""


def test_nothing_is_compiled_or_loaded_after_warm_up(pytestconfig):
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
