"""A table as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import importlib.util
import io
import re
import sys

import numpy as np
import pandas as pd
import pytest

from jaxnn.tables.dataset import load_dataset
from jaxnn.tables.layout import Dialect
from tests.conftest import missing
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


def require(package):
    if importlib.util.find_spec(package) is None:
        missing(f"{package} is not installed")


def with_column(name, values):
    return "".join(
        f"{line},{value}\n" for line, value in zip(CLEAN.splitlines(), [name, *values], strict=True)
    )


def test_the_clean_table(load):
    dataset = load(CLEAN)
    assert (dataset.schema.inputs, dataset.schema.classes) == (
        ["size", "colour = red", "colour = (empty)", "weight"],
        ("007", "7"),
    )
    assert dataset.train.x[1:4].tolist() == [[2.25, 0, 0, 40], [4.5, 1, 0, 30], [4.5, 0, 1, 40]]
    assert dataset.train.y.tolist() == [0, 1] * 3
    assert dataset.notes[0].startswith("Filled 2 gaps")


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
    "spaces around quotes": re.sub(r"(red|blue)", r' "\1" ', CLEAN),
    "zero bytes as padding": CLEAN.replace("red", "red\0", 1),
    "names as a comment": "# " + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "an identifier": with_column("name", "abcdef"),
    "a row number": with_column("ID", range(6)),
    "dates": with_column("day", ["2024-01-02", "2024-01-03"] * 3),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_clean_result(load, name):
    clean, variant = load(CLEAN), load(VARIANTS[name], target="KIND")
    assert_same(variant.train, clean.train)
    assert variant.schema.classes == clean.schema.classes
    assert [column.name.strip("# ") for column in variant.schema.columns] == [
        "size",
        "colour",
        "weight",
    ]
    assert any("Ignored" in note for note in variant.notes) == (len(variant.schema.all_names) > 4)


@pytest.mark.parametrize(
    ("text", "encoding", "message", "mended"),
    [
        ("a,b,c,d\n" + CLEAN, "utf-8", "no column 'kind'.*--skip-rows", Dialect(skip_rows=1)),
        (CLEAN, "utf-16-le", "--encoding utf-16-le", Dialect(encoding="utf-16-le")),
        (CLEAN, "utf-16", "--encoding utf-16", Dialect(encoding="utf-16")),
        (
            CLEAN.replace("red", "réd"),
            "cp1252",
            "line 2.*--encoding cp1252",
            Dialect(encoding="cp1252"),
        ),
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
        (CLEAN + "1,red,2,7,\n", "line 8: more fields"),
        (CLEAN.replace("7\n", "7,5\n"), "line 2: more fields"),
        (CLEAN.replace("red,30", "30"), "line 4: fewer fields"),
        (CLEAN.replace("red,10", '"r\ned",10').replace("blue,50", "50"), "line 7: fewer fields"),
        (CLEAN.replace("7\n", "7,\n").replace("red,30", "30"), "line 4: fewer fields"),
        (CLEAN.replace("blue,50", '"blue,50'), "line 6: a quote opens a cell"),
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
    assert dataset.schema.inputs == [f"weight = {value}" for value in (30, 40, 50, 65, "(empty)")]


def test_labels_that_differ_only_in_case_are_pointed_out(load):
    assert "both 'Red' and 'red'" in load(CLEAN.replace("red", "Red", 1)).notes[0]


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("Garden survey\n\n" + CLEAN, "line 1"),
        ("Survey,2024,,\n,,,\n" + CLEAN, "line 1"),
        ("Kind\n" + CLEAN, "line 1"),
        ('"Garden\nsurvey"\n' + CLEAN, "lines 1 to 2"),
        ("# size, colour, weight, kind\n# by Ann\n" + CLEAN, "lines 1 to 2"),
        ("# a remark\n" * 300 + CLEAN, "lines 1 to 300"),
        ("Plant,Plant,Crop,Crop\n" + CLEAN, "line 1"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "line 1"),
        ("sep=:\n" + CLEAN.replace(",", ":"), "line 1"),
        (f"```csv\n{CLEAN}```\n", "line 1"),
    ],
    ids=lambda value: value[:14],
)
def test_lines_above_the_header_are_skipped_with_a_note(load, text, skipped):
    dataset = load(text)
    assert_same(dataset.train, load(CLEAN).train)
    assert dataset.notes[0].startswith(f"Skipped {skipped}, above the table")


def test_a_title_is_skipped_above_rows_without_a_header(load):
    dataset = load("Garden survey\n# 2024\n" + CLEAN.partition("\n")[2], target="4")
    assert_same(dataset.train, load(CLEAN).train)


def test_rows_that_start_like_comments_are_rows(load):
    rows = "".join(f"#{'ab'[n % 2] * 6},{n}.5\n" for n in range(10))
    assert len(load(rows, target="2").train.y) == len(load("#,y\n" + rows, "y").train.y) == 10


def test_skipped_rows_are_lines_even_in_a_quoted_title(load):
    dataset = load('"Garden\nsurvey"\n' + CLEAN, dialect=Dialect(skip_rows=2))
    assert_same(dataset.train, load(CLEAN).train)


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("closing", ['a 12" pipe', '12"', "none"])
@pytest.mark.parametrize("last", [251, 350])
def test_a_stray_quote_swallows_no_rows(load, separator, closing, last):
    notes = ["note"] * 400
    notes[250], notes[last] = '"Best buy', closing
    text = "x,note,y\n" + "".join(f"{n % 37},{note},{n}.5\n" for n, note in enumerate(notes))
    text = text.replace(",", separator)
    with pytest.raises(ValueError, match=r"line 252: a quote opens.*--no-quotes"):
        load(text, "y")
    assert len(load(text, "y", Dialect(quotes=False)).train.y) == 400


def test_a_cell_whose_lines_would_pass_for_rows_can_be_vouched_for(load):
    text = 'note,y\n"one,1.5\ntwo",2.5\nthree,3.5\n'
    with pytest.raises(ValueError, match=r"line 2.*--quotes"):
        load(text, "y")
    assert load(text, "y", Dialect(quotes=True)).train.y.tolist() == [2.5, 3.5]


@pytest.mark.parametrize("before_name", ["\t", "  "])
def test_columns_aligned_with_spaces(load, before_name):
    text = "".join(
        f'{18.5 + n:<6} {n % 3}   {"?" if n == 2 else n * 7.0:<6}{before_name}"ford {n % 2} gt" \n'
        for n in range(12)
    )
    dataset = load(text, "1")
    assert dataset.schema.inputs == ["2", "3", "4 = ford 1 gt"]
    assert dataset.train.x[1:3].tolist() == [[1, 7, 1], [2, 42, 0]]


def test_spaces_inside_cells_do_not_separate(load):
    text = "home town\ty\n" + "".join(f"New {['York', 'Ulm'][n % 2]}\t{n}.5\n" for n in range(9))
    assert load(text, "y").schema.inputs == ["home town = New York"]


@pytest.mark.parametrize("separator", ", ")
def test_a_table_that_numpy_wrote(load, separator):
    values, file = np.random.default_rng(0).normal(size=(9, 3)), io.StringIO()
    np.savetxt(file, values, delimiter=separator, header=separator.join("aby"))
    assert_same(load(file.getvalue(), "a").train.x, values[:, 1:])


def test_long_lines_and_long_cells(load):
    names = [f"{n}{'g' * 300}" for n in range(500)]
    dataset = load(",".join([*names, "y"]) + "\n" + ("1.5," * 500 + "2.5\n") * 3, "y")
    assert dataset.train.x.shape == (3, 500)
    assert len(load(CLEAN.replace("blue", "b" * 200_000)).train.y) == 6


@pytest.mark.parametrize(
    ("names", "target"), [("900,902,904", "904"), ("0,1,2", "2"), ("2.5,2.6,fat", "fat")]
)
def test_names_that_are_numbers(load, tmp_path, names, target):
    dataset = load(names + "\n" + "".join(f"{n}.5,{n * n},{n}.25\n" for n in range(6)), target)
    assert (dataset.schema.all_names, len(dataset.train.y)) == (names.split(","), 6)
    (tmp_path / "new.csv").write_text(",".join(names.split(",")[1::-1]) + "\n7,8\n")
    table = dataset.schema.read(tmp_path / "new.csv", Dialect())
    assert dataset.schema.rows_of(table)[0].x.tolist() == [[8, 7]]


def test_a_tiny_number_written_out_keeps_its_value(load):
    assert load("x,y\n0.00000000000000001234,1.5\n1,2.5\n", "y").train.x[0, 0] == 1.234e-17


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "T.XLSX"])
def test_other_formats_give_the_clean_result(load, tmp_path, name):
    frame, path = pd.read_csv(io.StringIO(CLEAN), dtype={"kind": str}), tmp_path / name
    if name.endswith("gz"):
        path.write_bytes(gzip.compress(CLEAN.encode()))
    elif name.endswith("parquet"):
        require("pyarrow")
        frame.set_index("size").to_parquet(path)
    else:
        require("openpyxl")
        with pd.ExcelWriter(path, engine="openpyxl") as book:
            pd.Series(["Garden survey"]).to_excel(book, header=False, index=False)
            frame.to_excel(book, index=False, startrow=2)
    dataset, clean = load_dataset(path, "kind", Dialect(), holdout=0), load(CLEAN)
    assert_same(dataset.train, clean.train)
    assert dataset.schema == clean.schema
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(ValueError, match=f"{name} is not a readable"):
        load_dataset(path, "kind", Dialect())


@pytest.mark.parametrize(("suffix", "package"), [("parquet", "pyarrow"), ("xlsx", "openpyxl")])
def test_a_missing_reader_is_named(tmp_path, monkeypatch, suffix, package):
    monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / f"t.{suffix}").touch()
    with pytest.raises(ValueError, match=f"pip install {package}"):
        load_dataset(tmp_path / f"t.{suffix}", "kind", Dialect())
