import pytest
from pydantic import Field

from protox_ray import ProtoxError
from protox_ray.settings import (
    MAX_YAML_BYTES,
    Settings,
    parse_assignments,
    parse_yaml,
    read_yaml,
)


class Inner(Settings):
    depth: int = Field(1, ge=1)


class Outer(Settings):
    name: str
    tree: Inner | None = None


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"name": "a", "tree": {"dept": 2}}, "Unknown setting 'tree.dept'. Did you mean 'depth'?"),
        ({"nmae": "a"}, "Unknown setting 'nmae'. Did you mean 'name'?"),
        ({"name": "a", "zzz": 1}, "Choose from: name, tree."),
        ({}, "The setting 'name' is required."),
        ({"name": "a", "tree": {"depth": 0}}, "Can't use 0 for tree.depth"),
    ],
)
def test_a_wrong_setting_is_named_with_its_remedy(values, message):
    with pytest.raises(ProtoxError) as refusal:
        Outer.parse(values)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("2.5E+2", 250.0),
        ("-.5", -0.5),
        ("3.", 3.0),
        ("30_000", 30_000),
        ("0", 0),
        ("-.inf", -float("inf")),
        ("010", "010"),
        ("1:30", "1:30"),
        ("1.2.3", "1.2.3"),
        ("4x4", "4x4"),
    ],
)
def test_numbers_are_decimal_and_the_rest_stays_text(text, value):
    read = parse_yaml(text, "x")
    assert (read, type(read)) == (value, type(value))


def test_a_whole_number_may_have_leading_zeros_or_an_exponent():
    assert [Inner.parse(parse_assignments([f"depth={n}"])).depth for n in ("010", "1e1")] == [
        10,
        10,
    ]


class Named(Settings):
    names: tuple[str, ...] | None = None
    output: str | None = None


def test_names_are_read_as_they_are_spelt():
    names = ["off", "Yes", "NO", "true", "null", "0", "1_0", "1.50", "1e3", "2024-01-31"]
    named = Named.parse(parse_assignments([f"names=[{', '.join(names)}]", "output=56"]))
    assert (list(named.names), named.output) == (names, "56")


@pytest.mark.parametrize("text", ["on", "1.50"])
def test_a_lone_word_that_yaml_has_made_something_else_asks_for_quotes(text):
    with pytest.raises(ProtoxError, match=r"'output' takes text.*Put it in quotes"):
        Named.parse(parse_assignments([f"output={text}"]))


def test_assignments_nest_by_dots():
    pairs = ["a.b=1", "a.c=[x, y]", "d=k=v"]
    assert parse_assignments(pairs) == {"a": {"b": 1, "c": ["x", "y"]}, "d": "k=v"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, encoding):
    path = tmp_path / "config.yaml"
    path.write_text("name: θ\ntree:\n  depth: 3\n", encoding, newline="\r\n")
    assert read_yaml(path) == {"name": "θ", "tree": {"depth": 3}}


DOUBLING = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\ntree: {}\nseed: 2", "line 3 sets 'seed' again"),
        ("tree:\n  depth: a: b", "line 2, isn't valid YAML"),
        ("- a\n- b", "must hold `key: value` lines"),
        ("a: !!python/object/apply:os.getcwd []", "isn't valid YAML"),
        ("a: " + "[" * 1000 + "]" * 1000, "nests deeper than the limit"),
        (DOUBLING, "expands past the limit"),
        ("#" * (MAX_YAML_BYTES + 1), "larger than the limit"),
    ],
    ids=["twice", "colon", "list", "code", "deep", "aliases", "large"],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, text, message):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    with pytest.raises(ProtoxError, match=message):
        read_yaml(path)


@pytest.mark.parametrize(
    "text",
    [
        "```yaml\nenv:\n  path: C:\\temp\\new\n  sizes: [1, 2]\n```\n",
        "env:\u00a0\r\n\u00a0\u00a0path:\u00a0C:\\temp\\new\r\n \u00a0sizes\u00a0: [1,\u00a02]",
        'env:\n\tpath: "C:\\temp\\new"\n  sizes:\n\t\t- 1\n\t\t- 2',
        '\ufeffenv: {path: "C:\\\\temp\\\\new", sizes: [1, 2]}',
    ],
)
def test_a_file_is_read_as_people_paste_and_type_it(tmp_path, text):
    (tmp_path / "run.yaml").write_bytes(text.encode())
    assert read_yaml(tmp_path / "run.yaml") == {"env": {"path": r"C:\temp\new", "sizes": [1, 2]}}
