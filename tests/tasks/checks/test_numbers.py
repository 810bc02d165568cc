from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.tasks import Expectation

FRAME = pd.DataFrame({"q3": [60.5], "year": [2024]})


def grade(expected, answer, **options):
    return next(Expectation(number=expected, **options).grades(answer))


@pytest.mark.parametrize(
    "answer",
    [
        "60.5",
        "60.50\n",
        "6.05e+01",
        "60.50000000000001",
        repr(np.float64(60.5)),
        repr(np.array([60.5], dtype="float32")),
        repr(FRAME[["q3"]].sum()),
        repr(FRAME.q3),
        repr(FRAME.groupby("year").q3.sum()),
        repr(FRAME[["q3"]]),
        repr(FRAME[["q3"]]).strip(),
        repr(FRAME[["q3"]].set_axis([17])),
        repr(FRAME.groupby("year")[["q3"]].sum()),
        repr(pd.DataFrame([60.5])),
        repr(pd.DataFrame({"total amount": [60.5]})),
        repr(pd.DataFrame({"region": ["north"], "total": [60.5]})),
        "(100 - 39.5) * 1 = 60.5",
        "答案是60.5",
        "-39.5 + 100 = 60.5",
        "So there is a 100-39.5=60.5 year gap",
        "60 +0.5 = 60.5",
        r"b'60.5\n'",
        "-(39.5 - 100) = 60.5",
        "Levels: 60.5",
        "Net profit − 60.5",
        repr(duckdb.sql("SELECT round(60.5, 2)")),
        "[1] 60.5",
        '[1] "60.5"',
        "[1] 60.5\nWarning messages:\n1: In f(2) :\n  path[1] is odd\n2: In g() : 50 NAs\n",
        "Warning message:\nIn f(2) : NAs introduced\n[1] 60.5",
        "<cell>:2: RuntimeWarning: 1 value overflowed\n  f(50)\n60.5",
        "60.5, saved in /tmp/run-1/2024/out",
        "60.5 dozen",
        "left over 60.5",
        "[[1]]\n[1] 60.5\n",
        "     [,1]\n[1,] 60.5",
        " 50% \n60.5 \n",
        "  total\n1  60.5\n",
        "# A tibble: 1 × 1\n  total\n  <dbl>\n1  60.5",
        "round(avg(x), 2)\n----------------\nDecimal('60.50')\n",
        "| top 10 |\n|---|\n| 60.5 |",
        "The total is 60.5.",
        "The total in sales_2024.csv for Q3 is **$60.50**!",
        "- 60.5",
        "> 60.5",
        "total -> 60.5",
        "60.5kg",
        "60.5 m²",
        "60.5%",
        "about 60.5 (60.50)",
        r"$\boxed{60.5}$",
        "121/2",
        r"\frac{121}{2}",
        "30.25 * 2 = 60.5",
        "6.05 × 10^1",
        "```\n60.5\n```",
    ],
)
def test_reads_what_tools_and_people_print(answer):
    assert grade(60.5, answer).passed
    for other in (0, 1, 2, 50, 64, 2024, -60.5, 60.6):
        assert not grade(other, answer).passed


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        (1234.5, "1,234.5"),
        (1234567, "USD1,234,567."),
        (1234567, "1\u202f234\u202f567"),
        (70000, r"\$70{,}000"),
        ("1,234", "1234"),
        (-5, "−5"),
        (-5, "-$5"),
        (-5, "$-5"),
        (-5, "**-5**"),
        (-5, "minus 5"),
        (-5, "\u20115"),
        (-5, "\uff0d5"),
        (-5, "It is − 5"),
        (-5, "-USD 5"),
        (-10, "-5 * 2 = -10"),
        (5_000_000, "$5 M"),
        (5 * 10**9, "5 bn"),
        (0.5, "0.5 M"),
        (120000, "1.2 × 10⁵"),
        (500, "Rs.500"),
        (0.5, ".5"),
        (0, "5.551115123125783e-17"),
        (100000, "[1] 1e+05"),
        (1500000, "$1.5 million"),
        (12000, "12k"),
        (18, "Eighteen."),
        (5, "5m"),
        (3, "3rd"),
        (10**30 + 1, str(10**30 + 1)),
    ],
)
def test_right(expected, answer):
    assert grade(expected, answer).passed


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        (42, ""),
        (42, "nan"),
        (0, repr(pd.DataFrame({"mean amount": [np.nan]}))),
        (1, "  region  n\n1  north NA"),
        (0, "numeric(0)"),
        (5, "5 millions"),
        (5, r"\sqrt{5}"),
        (5, "√5"),
        (5, r"5\pi"),
        (42, "420"),
        (42, "-42"),
        (42, "It is not 42"),
        (42, "more than 42"),
        (42, "at least 42"),
        (42, "At most 42 rows."),
        (42, "Up to 42"),
        (42, "< 42"),
        (42, "42 million"),
        (42, "item A-42"),
        (42, "0x42"),
        (0, "0x42"),
        (2, "2 + 2"),
        (2, "2^2"),
        (2, "2½"),
        (5, "5,5"),
        (5, "5.5.5"),
        (123, "0,123"),
        (12, "12:12"),
        (1, "1/0"),
        (1, "no one knows"),
        (234, "1,234"),
        (1.234, "1,234"),
        (64, "np.float64(nan)"),
        (1, "[1] NA"),
        (0, "Count\n-----\n[0 rows]\n"),
        (0, "Series([], Name: 0, dtype: int64)"),
        (0, "0   NaN\ndtype: float64"),
        (1, 'Traceback (most recent call last):\n  File "<cell>", line 1, in <module>\nKeyError'),
        (12345678902, "12345678901"),
        (12345678902, "12345678901.0"),
        (10**30 + 1, str(10**30)),
        (1e-15, "0"),
        (42, "1e999999999999"),
    ],
)
def test_wrong(expected, answer):
    assert not grade(expected, answer).passed


@pytest.mark.parametrize(
    "answer",
    [
        "42 or 43",
        "41, 42",
        "41\n42",
        "[1] 42 43",
        "x\n--\n42\n43",
        "a  | b\n---+---\n42 | 43",
        "It is 41\n---\nor 42",
        repr(pd.Series([42, 43])),
        "between 40 and 42",
    ],
)
def test_several_candidates_are_ambiguous(answer):
    result = grade(42, answer)
    assert not result.passed
    assert result.reason.startswith("ambiguous")


def test_tolerances_include_their_bounds():
    assert grade(0.3, "0.31", tolerance=0.01).passed
    assert not grade(0.3, "0.311", tolerance=0.01).passed
    assert grade(-200, "-202", relative_tolerance=0.01).passed
    assert not grade(-200, "-203", relative_tolerance=0.01).passed


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from(["{}", "{:,}", "np.float64({})", "[1] {}", "It is {:,}.", "sum(x2)\n-------\n{}", "**{}** euros"]),
)
def test_any_amount_is_read_to_the_cent(value, form):
    assert grade(value, form.format(value)).passed
    assert not grade(value + Decimal("0.01"), form.format(value)).passed


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("012,.-e/^*=$% \n[]|:k", max_size=24))
def test_no_answer_breaks_the_check(answer):
    assert not grade("7.777", answer).passed
