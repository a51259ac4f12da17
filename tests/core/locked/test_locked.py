"""The codec gives the committed results. After a change that is meant to move them, run rewrite.py.

Another processor rounds differently, which tips single choices either way. So a few cases may stray, and each
scenario's mean hardly at all.
"""

import csv
import runpy
from pathlib import Path

import numpy as np
import pytest

CASES = runpy.run_path(str(Path(__file__).with_name("rewrite.py")))
LOCKED = list(csv.reader(CASES["TABLE"].read_text().splitlines()))[1:]


@pytest.mark.parametrize("scenario", CASES["SCENARIOS"])
def test_bits_and_error_are_as_committed(scenario):
    locked, found = [row for row in LOCKED if row[0] == scenario], list(CASES["rows_of"](scenario))
    assert [row[:3] for row in locked] == [list(map(str, row[:3])) for row in found]
    (locked_bits, locked_db), (bits, error_db) = (np.array([row[3:] for row in t], float).T for t in (locked, found))
    strays = (abs(bits - locked_bits) > 0.1 * locked_bits + 16) | (abs(error_db - locked_db) > 1)
    assert strays.mean() < 0.2, np.array(found)[strays]
    assert np.mean(np.log(bits / locked_bits)) == pytest.approx(0, abs=0.025)
    assert np.mean(error_db - locked_db) == pytest.approx(0, abs=0.3)
