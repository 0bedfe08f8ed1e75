"""Each export is compiled and run, and gives the tree's own actions, even on a threshold."""

import json
import platform
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces

from protox_ray.commands.models.load_tree import DecisionTree
from protox_ray.envs.observations.nearest import with_nearest
from protox_ray.envs.observations.spaces import Feature, features_of
from protox_ray.trees.export.c import to_c
from protox_ray.trees.export.javascript import to_javascript
from protox_ray.trees.export.onnx import to_onnx
from tests.toys import named, stump
from tests.trees.specimens import KINDS, list_specimen, masks_for, policy_py, specimen

C_MAIN = """
#include <stdio.h>
void protox_act(const double *state, const unsigned char *mask, double *action);
int main(void)
{
    double state[WIDTH], action[PARTS];
    unsigned char mask[FLAGS + 1];
    FILE *states = fopen("states", "rb"), *masks = fopen("masks", "rb");
    while (fread(state, sizeof state, 1, states)) {
        protox_act(state, fread(mask, FLAGS, 1, masks) ? mask : NULL, action);
        fwrite(action, sizeof action, 1, stdout);
    }
    return 0;
}
"""
JS_MAIN = """
const fs = require("fs"), { act } = require("./tree.js");
const [width, flags] = process.argv.slice(2).map(Number);
const states = new Float64Array(new Uint8Array(fs.readFileSync("states")).buffer);
const masks = fs.readFileSync("masks"), actions = [];
for (let row = 0; row * width < states.length; row++) {
    const mask = flags ? masks.subarray(row * flags, (row + 1) * flags) : undefined;
    actions.push(act(states.subarray(row * width, (row + 1) * width), mask));
}
fs.writeFileSync("actions", JSON.stringify(actions, (_, v) => (v.map ? v : `${v}`)));
"""
RICHEST = ("ranked choices", "quantities", "linear")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
# A compiler fuses a product with a sum only where it may assume the instruction for that.
FUSING = ["-O2", "-ffp-contract=fast", *["-march=native"] * (platform.machine() == "x86_64")]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} isn't installed")
    ended = subprocess.run([program, *map(str, arguments)], capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()
    return ended.stdout


def write_inputs(states, masks):
    """Gives the length of one mask."""
    Path("states").write_bytes(states.tobytes())
    Path("masks").write_bytes(b"" if masks is None else masks.tobytes())
    return 0 if masks is None else masks.shape[1]


def in_c(tree, states, masks):
    Path("tree.c").write_text(to_c(tree))
    Path("main.c").write_text(C_MAIN)
    sizes = {"WIDTH": len(tree.inputs), "PARTS": int(np.prod(tree.actions.shape))}
    sizes["FLAGS"] = write_inputs(states, masks)
    run("gcc", *STRICT, *FUSING, "-c", "tree.c")
    run("gcc", *(f"-D{name}={size}" for name, size in sizes.items()), "main.c", "tree.o")
    return np.frombuffer(run("./a.out")).reshape(len(states), *tree.actions.shape)


def in_javascript(tree, states, masks):
    Path("tree.js").write_text(to_javascript(tree))
    Path("main.js").write_text(JS_MAIN)
    run("node", "main.js", len(tree.inputs), write_inputs(states, masks))
    return np.array(json.loads(Path("actions").read_text()), float)


def in_onnx(tree, states, masks):
    onnx.checker.check_model(model := to_onnx(tree), full_check=True)
    inputs = {"state": states} | ({"mask": masks} if tree.masked else {})
    return onnxruntime.InferenceSession(model).run(["action"], inputs)[0]


def in_python(tree, states, masks):
    given = [states] if masks is None else [states, masks]
    return np.array(list(map(policy_py(tree), *(array.tolist() for array in given))))


everywhere = pytest.mark.parametrize("acting", [in_c, in_javascript, in_onnx, in_python])


@cache
def trial(kind, count=100_000):
    """A tree with states, half of which lie on the split that they reach, or a rounding from it."""
    tried = specimen(kind)
    tree, rng = tried.tree, np.random.default_rng(2)
    states = rng.normal(size=(count, tried.width))
    chosen = rng.choice(tree.splits, count // 2)
    for node in tree.splits:
        rows, column = np.flatnonzero(chosen == node), abs(tree.weights[node]).argmax()
        states[rows, column] -= tree.margins(node, states[rows]) / tree.weights[node, column]
    return tried, states, masks_for(tried, count)


@everywhere
def test_an_export_works_out_the_features_of_a_list_from_the_plain_observation(acting):
    tree, states = list_specimen()
    given = states.reshape(-1, 5, 3) if acting is in_python else states
    expected = tree.act(with_nearest(states, tree.nearest))
    assert len(np.unique(expected[:, 0])) > 100  # so the features' own values are compared
    np.testing.assert_array_equal(acting(tree, given, None), expected)


def test_the_states_lie_on_a_threshold_and_just_to_each_side():
    tree, states, _ = trial("choice")
    margins = tree.tree.margins(0, states)
    near = margins[abs(margins) < 1e-14]
    assert min((near < 0).sum(), (near == 0).sum(), (near > 0).sum()) > 100


@everywhere
@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=() if k in RICHEST else pytest.mark.slow) for k in KINDS]
)
def test_an_export_acts_as_the_tree_on_100_000_states(acting, kind):
    tree, states, masks = trial(kind)
    np.testing.assert_array_equal(acting(tree, states, masks), tree.act(states, masks))


@everywhere
@pytest.mark.parametrize("kind", RICHEST)
def test_a_tree_may_be_one_leaf(acting, kind):
    tree, states = specimen(kind, depth=0), np.zeros((20, 6))
    masks = masks_for(tree, len(states))
    np.testing.assert_array_equal(acting(tree, states, masks), tree.act(states, masks))


@everywhere
def test_an_edited_tree_may_have_extreme_numbers_and_a_split_without_weights(acting):
    tree, states = specimen("quantity", depth=2), np.random.default_rng(3).normal(size=(200, 6))
    tree.tree.weights[:2] = [[1e15, -1e22, 5e-324, 3, 1e300, -1], [0] * 6]
    tree.tree.thresholds[:2] = [-123456789012345, -1e-300]
    np.testing.assert_array_equal(acting(tree, states, None), tree.act(states))


@everywhere
def test_a_feature_that_no_rule_reads_may_be_missing(acting):
    tree, states = specimen("choice"), np.random.default_rng(3).normal(size=(200, 6))
    tree.tree.weights[:, 0] = 0
    missing = np.where(np.arange(6) == 0, np.nan, states)
    np.testing.assert_array_equal(acting(tree, missing, None), tree.act(states))


@everywhere
@pytest.mark.parametrize("kind", ["quantities", "linear"])
def test_an_export_acts_as_the_tree_on_nan_and_infinity(acting, kind):
    tree, rng = specimen(kind), np.random.default_rng(3)
    states = rng.normal(size=(500, 6))
    states[rng.random(states.shape) < 0.1] = np.nan
    states[:100][rng.random((100, 6)) < 0.1] = np.inf
    np.testing.assert_array_equal(acting(tree, states, None), DecisionTree(tree).act(states))


def in_float32_onnx(tree, states, masks):
    onnx.checker.check_model(model := to_onnx(tree, "float32"), full_check=True)
    parsed = onnx.shape_inference.infer_shapes(onnx.load_from_string(model))
    types = {tensor.data_type for tensor in parsed.graph.initializer}
    types |= {value.type.tensor_type.elem_type for value in parsed.graph.value_info}
    assert (parsed.opset_import[0].version, onnx.TensorProto.DOUBLE in types) == (15, False)
    inputs = {"state": states.astype(np.float32)} | ({"mask": masks} if tree.masked else {})
    return onnxruntime.InferenceSession(model).run(["action"], inputs)[0]


@pytest.mark.parametrize("kind", RICHEST)
def test_onnx_in_float32_has_no_doubles_and_acts_as_the_tree_but_for_rounding(kind):
    tree, states = specimen(kind), np.random.default_rng(3).normal(size=(2000, 6))
    masks = masks_for(tree, len(states))
    assert in_float32_onnx(tree, states, masks) == pytest.approx(tree.act(states, masks), abs=1e-5)


@pytest.mark.parametrize("acting", [in_c, in_javascript, in_onnx, in_python, in_float32_onnx])
def test_a_users_threshold_takes_no_float32_of_itself_and_a_stored_one_acts_as_it_did(acting):
    stored = named(stump([1], 0.4, 0, 1), ["level"], ["shut", "open"])
    edited = DecisionTree(stored).edit(0, threshold=0.4)
    levels = np.array([[0.4], [np.float32(0.4)], [np.nextafter(np.float32(0.4), 1)]])
    assert (edited.nodes[0].text, edited.nodes[0].threshold) == ("level > 0.4", 0.4)
    assert acting(edited._model, levels, None).tolist() == edited.act(levels).tolist() == [0, 0, 1]
    assert acting(stored, levels[1:], None).tolist() == stored.act(levels[1:]).tolist() == [1, 1]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="no x87")
def test_the_c_refuses_the_x87_unless_it_is_allowed():
    Path("tree.c").write_text(to_c(specimen("choice")))
    with pytest.raises(AssertionError, match="Use -msse2 -mfpmath=sse"):
        run("gcc", "-mfpmath=387", "-c", "tree.c")
    run("gcc", "-mfpmath=387", "-DPROTOX_ALLOW_X87", "-c", "tree.c")


@everywhere
def test_a_dict_key_may_hold_quotes(acting):
    keys = ["driver's speed", "a \"b' c\\"]
    space = spaces.Dict({key: spaces.Box(-9, 9, (3,)) for key in keys})
    tree = replace(specimen("choice"), features=features_of(space))
    states = np.random.default_rng(3).normal(size=(50, 6))
    if acting is in_python:
        acted = [policy_py(tree)(dict(zip(space, s.reshape(2, 3), strict=True))) for s in states]
    else:
        acted = acting(tree, states, None)
    np.testing.assert_array_equal(acted, tree.act(states))


@pytest.mark.parametrize("acting", [in_c, in_javascript])
def test_without_a_mask_there_is_no_action_unless_the_state_holds_one(acting):
    tree = specimen("ranked choice")
    masks = masks_for(tree, 200)
    states = np.hstack([masks, np.random.default_rng(3).normal(size=(200, 2))])
    if acting is in_c:
        assert np.isnan(acting(tree, states, None)).all()
    space = spaces.Dict(action_mask=spaces.MultiBinary(4), seen=spaces.Box(-9, 9, (2,)))
    showing = replace(tree, features=features_of(space))
    np.testing.assert_array_equal(acting(showing, states, None), tree.act(states, masks))


@everywhere
def test_users_names_stay_text(acting):
    names = ["*/ #error", "ends in \\", "a??/", "\n#error\r\u2028(", "</script><!--", "linux"]
    names += ["state", "mask", "double", "act", "温度\0", "'\"`${x}", "a b", "a_b", "", "1"]
    tree = specimen("ranked choice", width=len(names))
    kind = replace(tree.tree.kind, actions=tree.actions.renamed(names[1:5]))
    features = tuple(Feature(name=name, path=(index,)) for index, name in enumerate(names))
    tree = replace(tree, tree=replace(tree.tree, kind=kind), features=features)
    states, masks = np.random.default_rng(3).normal(size=(200, len(names))), masks_for(tree, 200)
    np.testing.assert_array_equal(acting(tree, states, masks), tree.act(states, masks))
    assert "<" not in to_javascript(tree).replace(" < ", "")


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O3"])
def test_the_c_links_with_no_library(level):
    Path("tree.c").write_text(to_c(specimen("ranked choices")))
    run("gcc", level, "-fno-stack-protector", "-c", "tree.c")
    assert run("nm", "-u", "tree.o") == b""


def test_a_javascript_module_takes_a_mask_in_parts_and_refuses_what_it_would_misread():
    Path("tree.mjs").write_text(to_javascript(specimen("ranked choices"), as_module=True))
    Path("main.mjs").write_text("""
        import assert from "assert";
        import { act } from "./tree.mjs";
        const state = [0, 0, 0, 0, 0, 0];
        assert.throws(() => act(state.slice(1)), /a state is 6 numbers/);
        assert.throws(() => act(state), /needs the mask/);
        assert.throws(() => act(state, [1, 1]), /has 2 flags, and needs 9/);
        console.log(JSON.stringify(act(state, [[0, 1, 0], Int8Array.of(1, 0), [0, 0, 0, true]])));
    """)
    assert json.loads(run("node", "main.mjs")) == [1, 0, 9]
