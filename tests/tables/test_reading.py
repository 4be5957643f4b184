"""A table as people save it gives the clean file's result, or a message that names the cause."""

import re

import numpy as np
import pytest

from jaxnn.tables.dataset import load_dataset
from jaxnn.tables.reading import Dialect
from tests.helpers import assert_same

CLEAN = """\
size,colour,weight,kind
1.5,red,10,007
2.25,blue,,7
,red,30,007
4.5,,40,7
5.75,blue,50,007
6.5,red,65,7
"""


@pytest.fixture
def load(tmp_path):
    def read(text, target="kind", dialect=None, encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return load_dataset(
            tmp_path / "table.csv", target, dialect or Dialect(), **{"holdout": 0, **options}
        )

    return read


def with_column(name, values):
    return "".join(
        f"{line},{value}\n" for line, value in zip(CLEAN.splitlines(), [name, *values], strict=True)
    )


def test_the_clean_table(load):
    dataset = load(CLEAN)
    assert (dataset.schema.inputs, dataset.schema.classes) == (
        ["size", "colour = red", "weight"],
        ("007", "7"),
    )
    assert dataset.train.x[1:4].tolist() == [[2.25, 0, 40], [4.5, 1, 30], [4.5, 1, 40]]
    assert dataset.train.y.tolist() == [0, 1] * 3
    assert dataset.notes[0].startswith("Filled 3 gaps")


VARIANTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n \n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows only": CLEAN.replace("7\n", "7,\n"),
    "NA": CLEAN.replace(",,", ",NA,").replace("\n,", "\nNA,"),
    "?": CLEAN.replace(",,", ",?,").replace("\n,", "\n?,"),
    "no last newline": CLEAN.rstrip(),
    "an identifier": with_column("name", "abcdef"),
    "a row number": with_column("ID", range(6)),
    "dates": with_column("day", ["2024-01-02", "2024-01-03"] * 3),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_clean_result(load, name):
    clean, variant = load(CLEAN), load(VARIANTS[name], target="KIND")
    assert_same(variant.train, clean.train)
    assert (variant.schema.inputs, variant.schema.classes) == (
        clean.schema.inputs,
        clean.schema.classes,
    )
    assert any("Ignored" in note for note in variant.notes) == (len(variant.schema.all_names) > 4)


@pytest.mark.parametrize(
    ("text", "encoding", "message", "mended"),
    [
        ("Garden survey\n\n" + CLEAN, "utf-8", "title, pass --skip-rows 2", Dialect(skip_rows=2)),
        ("Survey,2024,,\n" + CLEAN, "utf-8", "title, pass --skip-rows 1", Dialect(skip_rows=1)),
        (CLEAN, "utf-16", "--encoding utf-16", Dialect(encoding="utf-16")),
        (CLEAN.replace("red", "réd"), "cp1252", "--encoding cp1252", Dialect(encoding="cp1252")),
        (
            re.sub(r"\.(\d+)", lambda m: "," + m[1].ljust(3, "0"), CLEAN.replace(",", "\t")),
            "utf-8",
            "--decimal ','",
            Dialect(decimal=","),
        ),
    ],
)
def test_a_message_names_the_option_that_mends_it(load, text, encoding, message, mended):
    with pytest.raises(ValueError, match=message):
        load(text, encoding=encoding)
    assert_same(load(text, encoding=encoding, dialect=mended).train, load(CLEAN).train)


def test_a_first_row_is_not_lost_as_a_header(load):
    rows = CLEAN.partition("\n")[2]
    assert_same(load(rows, target="4").train, load(CLEAN).train)
    with pytest.raises(ValueError, match=r"no header.*1 to 4"):
        load(rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("30", "thirty"), "line 4: column 'weight' holds numbers, but 'thirty'"),
        (CLEAN.replace("30", "inf"), "line 4: column 'weight'.*'inf'"),
        (with_column("price", ["$5", "$6"] * 3), r"'\$5' is not one. Save plain numbers"),
        (CLEAN + "1,red,2,7,spill\n", "line 8: more fields"),
        (CLEAN.replace("weight", "size"), "more than one column named 'size'"),
        (CLEAN.replace("007", "x").replace(",7", ",x"), "is 'x' in every row"),
        ("size,kind\n", "header and no rows"),
        ("", "no rows"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_gaps_and_categories_come_from_training_rows_only(load):
    rows = "".join(f"{'' if at == 0 else at**2},{at}.5\n" for at in range(20))
    dataset = load("x,y\n" + rows, target="y", holdout=0.5)
    seen = (dataset.train.y[dataset.train.y > 1] - 0.5) ** 2
    assert dataset.schema.classes is None
    assert dataset.schema.columns[0].fill == np.median(seen) != np.median(np.arange(1, 20) ** 2)


def test_options_choose_columns(load):
    dataset = load(CLEAN, ignore=["SIZE,colour"], categorical=["weight"])
    assert dataset.schema.inputs == [f"weight = {value}" for value in (30, 40, 50, 65)]


def test_labels_that_differ_only_in_case_are_pointed_out(load):
    assert "both 'Red' and 'red'" in load(CLEAN.replace("red", "Red", 1)).notes[0]
