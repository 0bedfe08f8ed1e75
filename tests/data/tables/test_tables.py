"""Tables as spreadsheets save them."""

import re

import numpy as np
import pytest

import protox_ray
from protox_ray import ProtoxError
from tests.data.demonstrations import as_csv, numbers

CLEAN = "episode,pole angle,speed,action\n0,0.125,-1500.5,1\n0,-2.5,3,0\n1,0.001,12.25,1\n"


def semicolons(text):
    return text.replace(",", ";")


def headed(header):
    return lambda text: header + text[text.index("\n") :]


SAVED = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: "\r" + text.replace("\n", "\r"),
    "semicolons": semicolons,
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: semicolons(text).replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces": lambda text: text.replace(",", " , "),
    "letter case": headed(" Episode ,Pole  Angle,SPEED,Action "),
    "empty lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "empty rows": lambda text: ";;;\n" + semicolons(text).replace("\n", "\n;;;\n"),
    "empty columns": lambda text: re.sub(r"(?m)^(.+)$", r",\1,,", text),
    "a title": lambda text: "Each action of run 3,,,\n,,,\n" + text,
    "a separator line": lambda text: "sep=;\n" + semicolons(text),
    "exponents": lambda text: text.replace("0.001", "1E-03"),
    "wide digits": lambda text: text.replace("12.25", "\uff11\uff12\uff0e\uff12\uff15"),
    "spaced thousands": lambda text: text.replace("1500", "1\u202f500"),
    "minus signs": lambda text: text.replace("-", "−"),
    "whole numbers with points": lambda text: re.sub(r"(?m)(^\d|,\d$)", r"\1.0", text),
    "truth values": lambda text: text.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
    "pandas' index": lambda text: "".join(
        f"{number},{line}"
        for number, line in zip(["", 0, 1, 2], text.splitlines(True), strict=True)
    ),
    "savetxt's header": lambda text: "# " + text,
    "savetxt's spaces": lambda text: (
        "# " + text.replace("pole angle", '"pole angle"').replace(",", " ")
    ),
    "bars": lambda text: text.replace(",", "|"),
    "a header on two lines": lambda text: text.replace("pole angle", '"pole\nangle"'),
    "named episodes": lambda text: text.replace("\n0,", "\nzulu,").replace("\n1,", "\nalfa,"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(load, way):
    data = load(SAVED[way](CLEAN))
    assert [feature.name for feature in data.features] == ["pole angle", "speed"]
    assert data.observation.tolist() == [[0.125, -1500.5], [-2.5, 3], [0.001, 12.25]]
    assert (data.action.tolist(), data.episode.tolist()) == ([1, 0, 1], [0, 0, 1])


def test_a_spreadsheets_table_gives_the_same_tree_as_the_clean_one(tmp_path):
    clean = as_csv(numbers(), tmp_path)
    text = semicolons(clean.read_text()).replace(".", ",").replace("\n", "\r\n;;;;\r\n")
    (tmp_path / "saved.CSV").write_text("\ufeff" + text.upper(), encoding="utf-8")
    for source in (clean, tmp_path / "saved.CSV"):
        protox_ray.fit_tree(data=source, out=tmp_path / source.stem, depth=2, workers=0)
    tree = (tmp_path / "demos/tree.json").read_text()
    assert (tmp_path / "saved/tree.json").read_text() == tree
    assert "pole angle" in tree


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ('x,action\n"1,500",0\n7,1', [1500, 7], [1.5, 7]),
        ("x;action\n1.500;0\n7;1", [1.5, 7], [1500, 7]),
    ],
)
def test_a_number_that_could_be_read_two_ways_needs_the_setting(load, text, point, comma):
    with pytest.raises(ProtoxError, match=r"row 2, column 'x'.*fraction or thousands.*decimal="):
        load(text)
    assert load(text, decimal="point").observation.ravel().tolist() == point
    assert load(text, decimal="comma").observation.ravel().tolist() == comma


def test_grouped_thousands_are_read_once_the_decimal_mark_is_given(load):
    text = "x;action\n1.420,5;0\n0,25;1"
    with pytest.raises(ProtoxError, match=r"row 2.*may group its thousands.*decimal=comma"):
        load(text)
    assert load(text, decimal="comma").observation.ravel().tolist() == [1420.5, 0.25]


def test_actions_in_words_are_numbered_alphabetically_or_as_the_user_lists_them(load):
    text = "x,action\n1,Right\n2,left\n3,\uff52ight."
    assert load(text).action.tolist() == [1, 0, 1]
    listed = load(text, action_names=["Right", "Left", "Wait"])
    assert (listed.action.tolist(), listed.actions.names) == ([0, 1, 0], ("Right", "Left", "Wait"))
    with pytest.raises(ProtoxError, match=r"row 3.*isn't among the action names"):
        load(text, action_names=["right", "wait"])


def test_a_word_may_begin_with_a_digit_and_amounts_with_units_are_no_words(load):
    assert load("x,action\n1,stop\n2,2x speed").actions.names == ("2x speed", "stop")
    with pytest.raises(ProtoxError, match=r"'0\.5 m/s' isn't a number"):
        load("x,action\n1,0.5 m/s\n2,1 m/s")
    assert load("x,action\n1,2x\n2,1x", actions="discrete").action.tolist() == [1, 0]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_table_in_another_encoding_is_read_once_that_is_named(load, encoding):
    content = "größe,action\n1,0".encode(encoding)
    with pytest.raises(ProtoxError, match=r"isn't utf-8 text.*--data-arg encoding=") as refusal:
        load(content)
    assert "Unicode" not in str(refusal.value)
    assert load(content, encoding=encoding).features[0].name == "größe"


@pytest.mark.parametrize(
    "cell",
    [
        "[0.1 -2. ]",
        "[0.1, -2]",
        "(0.1, -2.0)",
        "[[ 1.0e-01]\n [-2.0e+00]]",
        "array([ 0.1, -2. ], dtype=float32)",
        "[np.float32(0.1), np.float32(-2.0)]",
        "tensor([ 0.1000, -2.0000], device='cuda:0')",
    ],
)
def test_a_cell_may_hold_a_vector(load, cell):
    data = load(f'obs,action\n"{cell}","{cell}"')
    assert data.observation.tolist() == data.action.tolist() == [[0.1, -2]]
    assert [feature.name for feature in data.features] == ["obs[0]", "obs[1]"]


def test_one_number_in_brackets_is_that_number(load):
    data = load("x,action\n[1.5],[0.31]\n[2.],[-0.2]")
    assert (data.observation.tolist(), data.action.tolist()) == ([[1.5], [2]], [[0.31], [-0.2]])
    assert load("x,action\n1,[2]\n2,tensor(0)").action.tolist() == [2, 0]


def test_a_long_table_is_checked_to_its_last_row(load):
    rows = "x;action\n" + "1;left\n" * 20_000
    assert load(rows + "0,5;ahead").action[[0, -1]].tolist() == [1, 0]
    for row, fault in [("1,500;left", "fraction or thousands"), ("1;0", "isn't a word")]:
        with pytest.raises(ProtoxError, match=f"row 20002.*{fault}"):
            load(rows + row)


def test_too_many_columns_are_refused_from_the_header(load):
    header = ",".join(f"f{index}" for index in range(5000)) + ",action\n"
    with pytest.raises(ProtoxError, match=r"5,000 numbers to an observation; the limit is 4,096"):
        load(header + "unreadable," * 6000)
    assert load(header + "1," * 5000 + "0", feature_columns="f7").observation.shape == (1, 1)


def test_an_actions_dimensions_go_by_their_numbers(load):
    data = load("action_10,x,action_2\n0.5,1,0.25")
    np.testing.assert_array_equal(data.action, [[0.25, 0.5]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no steps"),
        ("x,action\n", "holds no steps"),
        ("x,y\n1,2", "needs either a column named action.*first row has: x, y"),
        ("1.5,0\n2.5,1", "needs either a column named action"),
        ("episode,action\n0,1", "no feature columns"),
        (",x,action\n0,1.5,1", "column 1 has no header"),
        ("x,X ,action\n1,2,0", "two columns named 'x'"),
        ("\nx,action\n\n1,0\n,1", "row 5, column 'x': '' has no value"),
        ("x,y,action\n1,2,0\n3,4", "row 3, column 'action': '' has no value"),
        ("x,action\n1,0\n2,3,1", "line 3"),
        ("x,action\n#DIV/0!,0", "row 2, column 'x': '#DIV/0!' isn't a number"),
        ("x,action\n1e999,0", "row 2, column 'x'.*isn't a finite number"),
        ("x;action\n0,5;0\n0.5;1", "row 3, column 'x': '0.5' isn't a number"),
        ("x,action\n1,left\n2,NaN", "row 3, column 'action': 'NaN' has no value"),
        ("x,action\n1,0\n2,left", "row 3, column 'action': 'left' isn't a number"),
        ("episode,x,action\n0,1,0\n,2,1", "row 3, column 'episode'"),
        ("x,action\n1_0,0", "'1_0' isn't a number"),
        ("x,action\n1,0\nsunny,0", "'sunny' isn't a number.*leave_out"),
        ("x,action\n[1 2],0\n[1 2 3],1", "row 3.*has 3 number.*above have 2"),
        ("x,action\n[1 ... 9],0", "cut short"),
        ("x,action\n1,[0.1 nan]", "isn't a list of finite numbers"),
        ("x;action\n1;[0,5 0,25]", "isn't a list of finite numbers"),
        ("x,action\n1,0.1 0.2", "'0.1 0.2' isn't a number"),
        ("x,action\n1,{'turn': 1}", "isn't a number"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_place_and_the_cause(load, text, message):
    with pytest.raises(ProtoxError, match=f"table.csv.*{message}"):
        load(text)


def test_a_table_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr("protox_ray.data.load.MAX_TABLE_BYTES", 10)
    with pytest.raises(ProtoxError, match="past the limit"):
        load(CLEAN)
