"""What a cell says reaches the model, and what says nothing is left out."""

import numpy as np
import pandas as pd
import pytest

from jaxnn.tables.labels import _meaning

ROWS = 120
COUNT = np.arange(ROWS)
NOISE = np.random.default_rng(0).normal(size=ROWS).round(3)
SHUFFLED = np.random.default_rng(1).permutation(ROWS)


def table(**columns):
    columns = {name: np.resize(values, ROWS) for name, values in columns.items()}
    return pd.DataFrame({"a": NOISE, "y": NOISE / 7} | columns).to_csv(index=False)


@pytest.mark.parametrize(
    "labels",
    [
        ["EU", "NA", "AS"],
        ["Yes", ""],
        ["1", ""],
        ["Good", "Poor", "?"],
        ["FR", "NA", ""],
        ["02116", "10001", "94110"],
        ["007", "7", "N/A"],
        ["10001", "02116-1234", "02116"],
    ],
    ids=" ".join,
)
def test_each_label_and_each_gap_has_inputs_of_its_own(load, labels):
    x = load(table(c=labels), "y").train.x[: len(labels), 1:]
    assert sorted(x.tolist()) == sorted(np.eye(len(labels))[:, 1:].tolist())


def test_one_code_far_down_makes_a_column_categories(load):
    rows = "".join(f"{10001 + n % 2},{n}.5\n" for n in range(500))
    inputs = load(f"zip,y\n{rows}02116,0.5\n", "y").schema.inputs
    assert inputs == ["zip = 10001", "zip = 10002"]


def test_a_code_in_one_column_leaves_the_others_numbers(load):
    dataset = load(table(zip=["02116", "10001"], rooms=[0, 10, 200]), "y")
    assert dataset.schema.inputs == ["a", "zip = 10001", "rooms"]


def test_a_gap_matches_the_training_gap_however_it_is_written(load, encode):
    dataset = load(table(c=["x", "z", "NA"]), "y")
    assert encode(dataset, "a,c\n1,\n1,?\n1,NA\n")[0] == [[1, 0, 1]] * 3


def test_an_unseen_label_or_gap_is_the_average_of_the_labels(load, encode):
    dataset = load(table(c=["x", "y", "y", "z"]), "y")
    x, notes = encode(dataset, "a,c\n1,new\n1,\n1,Z\n")
    assert x == [[1, 0.5, 0.25], [1, 0.5, 0.25], [1, 0, 1]]
    assert "average label: 1, such as 'new'" in notes


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["0", "1", "0", "1", "0.0", "1.0"], ("0", "1")),
        (["0.0", "1.0"], ("0.0", "1.0")),
        (["no", "s\u00ed", "no", "s\u00ed", "no", "si\u0301"], ("no", "s\u00ed")),
    ],
)
def test_two_spellings_of_one_value_are_one_class(load, spellings, classes):
    dataset = load(table(y=spellings), "y")
    assert (dataset.schema.classes, dataset.train.y.tolist()) == (classes, [0, 1] * (ROWS // 2))


@pytest.mark.parametrize(
    "values",
    [COUNT + 1, 5000 - COUNT, SHUFFLED, np.cumsum(COUNT % 5 + 1), [f"{n:05}" for n in COUNT * 7]],
    ids=["rising", "falling", "shuffled", "filtered", "padded"],
)
def test_a_row_counter_is_left_out_whatever_its_name_unless_kept(load, values):
    dataset = load(table(Order=values), "y")
    assert dataset.schema.inputs == ["a"]
    assert "'Order'" in dataset.notes[0] and "--numeric" in dataset.notes[0]
    kept = load(table(Order=values), "y", numeric=["order"])
    assert kept.train.x[:, 1].tolist() == list(map(float, values))


@pytest.mark.parametrize(
    "values",
    [
        COUNT + 1901,
        pd.date_range("2024-01-01", periods=ROWS).strftime("%Y%m%d"),
        COUNT * 5,
        COUNT - 40,
        COUNT % 24,
        SHUFFLED**2,
        COUNT**2,
    ],
    ids=["years", "days", "doses", "degrees", "hours", "prices", "sorted prices"],
)
def test_whole_numbers_that_measure_something_stay(load, values):
    assert load(table(n=values), "y").schema.inputs == ["a", "n"]


def test_a_counter_stays_if_it_is_the_only_input(load):
    assert load(table(step=COUNT), "y", ignore=["a"]).schema.inputs == ["step"]


def test_ticket_numbers_are_left_out_as_an_identifier(load):
    tickets = [f"PC {17000 + n}" if n % 5 == 0 else str(113000 + 37 * (n % 100)) for n in COUNT]
    dataset = load(table(Ticket=tickets), "y")
    assert dataset.schema.inputs == ["a"]
    assert "'Ticket': an identifier" in dataset.notes[0]


@pytest.mark.parametrize("strays", [["unknown", "none"], ["12 kg", "15kg"], ["1O5", "2O6"]])
def test_amounts_with_stray_text_are_not_taken_for_an_identifier(load, strays):
    with pytest.raises(ValueError, match=f"line 2: .*{strays[0]}.*--ignore"):
        load(table(amount=[*strays, *COUNT**2]), "y")


def test_labels_that_only_look_alike_stay_apart():
    assert len({_meaning(each) for each in ("5", "5,000", "5.000", "5.00")}) == 4
