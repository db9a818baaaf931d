"""Modules and weights that the releases saved give the same outputs today."""

import runpy
import subprocess
import sys
import warnings

import pytest
from helpers import DATA, ROOT

torch = pytest.importorskip("torch")
pytest.importorskip("perceval")

FOLDER = DATA / "modules"
MAKERS = runpy.run_path(str(FOLDER / "make.py"))["MAKERS"]


def samples(release):
    return torch.load(FOLDER / f"{release}.pt", weights_only=False)


def assert_gives(module, sample):
    torch.testing.assert_close(module(*sample["arguments"]), sample["output"], rtol=0, atol=1e-12)
    if sample["keys"] is not None:
        assert module.output_keys == sample["keys"]


@pytest.mark.parametrize(("release", "count"), [("2c63983", 5), ("4d263f4", 11)])
def test_pickled_modules(release, count):
    assert len(samples(release)) == count
    for sample in samples(release).values():
        module = sample["module"]
        assert_gives(module, sample)
        assert type(module).__name__ in repr(module)
        module(*sample["arguments"]).abs().square().sum().backward()
        assert module.weights.grad.shape == module.weights.shape
        module.load_state_dict(sample["weights"])
        single = module.float()(*sample["arguments"])
        torch.testing.assert_close(single, sample["output"], rtol=0, atol=1e-4, check_dtype=False)


@pytest.mark.parametrize("release", ["2c63983", "4d263f4"])
def test_saved_weights(release):
    for name, sample in samples(release).items():
        module = MAKERS[name]().double()
        with warnings.catch_warnings(record=True, action="always") as caught:
            module.load_state_dict(sample["weights"])
        assert len(caught) == (name == "inputs by name")
        assert_gives(module, sample)


def test_a_layer_takes_the_order_in_which_its_weights_were_saved():
    saved = samples("4d263f4")
    layer = MAKERS["weights by name"]().double()
    own = layer.state_dict()
    assert layer.weight_names == ["t1", "t2", "t10"]
    layer.load_state_dict(saved["weights by name"]["weights"])
    assert layer.weight_names == ["t1", "t10", "t2"]
    second = MAKERS["weights by name"]().double()
    second.load_state_dict(layer.state_dict())
    assert_gives(second, saved["weights by name"])
    layer.load_state_dict(own)
    assert layer.weight_names == ["t1", "t2", "t10"]
    with pytest.warns(UserWarning, match="without their state dict's metadata"):
        layer.load_state_dict(dict(own))
    with pytest.warns(UserWarning, match="inputs in the order x1, x10, x2"):
        MAKERS["inputs by name"]().load_state_dict(saved["inputs by name"]["weights"])


def test_the_released_paths_that_needed_no_torch_still_need_none():
    program = """
import sys
from workloads.photonics.circuit import Circuit, Element, Reading
from workloads.photonics.image import ImageMap
import workloads.photonics.readout
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
