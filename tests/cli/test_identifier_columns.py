"""What the commands say of an ID that the model left out."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIT = "fit train.csv --trees 20 --model m.sf"
SHARED = "25.0% of the test rows have a 'customer_id' that is also among the training rows"


@pytest.fixture(params=["C{}", "{}"])
def visits(cli, request):
    """Five visits each of 80 customers. Of the 20 in the test rows, 5 are among the other 65."""
    rng, customers = np.random.default_rng(0), np.r_[0:65, 60:80].repeat(5)
    x = rng.normal(size=len(customers))
    table = pd.DataFrame(
        {
            "customer_id": [request.param.format(70_001 + k) for k in customers],
            "period": 1 + (np.arange(len(x)) >= 325),
            "x": x,
            "y": x + rng.normal(size=len(x)),
        }
    )
    table.to_csv("all.csv", index=False)
    table[:325].to_csv("train.csv", index=False)
    table[325:].to_csv("test.csv", index=False)
    table[350:].to_csv("new.csv", index=False)
    table[325:].drop(columns="customer_id").to_csv("unnamed.csv", index=False)


def test_test_rows_of_a_known_customer_are_noticed_without_groups(cli, visits):
    assert SHARED in cli(f"{FIT} --test test.csv").err
    assert SHARED in cli("fit all.csv --trees 20 --model m.sf --test-after period=1").err
    assert SHARED in cli("evaluate m.sf all.csv").err
    for flags in ("new.csv", "unnamed.csv", "test.csv --no-groups"):
        assert "of the test rows have" not in cli(f"{FIT} --test {flags}").err


def test_a_report_says_that_an_id_was_left_out_and_quotes_none(cli, visits):
    for command in (FIT, "evaluate m.sf test.csv", "evaluate m.sf unnamed.csv"):
        cli(f"{command} --report r.html")
        text = " ".join(re.sub(r"<[^>]*>", " ", Path("r.html").read_text("utf-8")).split())
        assert "customer_id identifier, left out period number" in text
        assert "with 0.0% of the cells missing" in text
        assert not re.search(r"\bC?70,?0\d\d\b", text)
