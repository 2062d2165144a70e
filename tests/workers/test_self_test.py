from dataclasses import replace

import pytest
import torch

from models.bac.model import BacModel
from models.bac.networks import ARCHITECTURES
from models.cards import SHIPPED, load_network, read_card, save_model
from models.pipeline import Pipeline
from models.runtime import REFERENCE, Runtime
from node.config import Config
from node.jobs.faults import BrokenDeviceError
from node.site import StartError
from workers import loading
from workers.self_test import SelfTest


@pytest.fixture(scope="module")
def served():
    return Pipeline.load(Runtime.choose("cpu"))


@pytest.fixture(scope="module")
def self_test(served):
    return SelfTest(served, Pipeline.load(REFERENCE))


@pytest.fixture
def load(monkeypatch):
    """Load as a worker does, but leave this process's memory and threads as they are."""
    monkeypatch.setattr(loading, "tune_memory", lambda: None)
    monkeypatch.setattr(loading.cv2, "setNumThreads", lambda _: None)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    return lambda **settings: loading.load_pipeline(Config(**settings))


def layer_of(pipeline, name):
    classifier = pipeline.task("birads").model.classifier.network
    return {
        "bac": pipeline.task("bac").model.quantised,
        "masses": classifier.soft_tissue.head,
        "calcifications": classifier.calcifications,
        "density": pipeline.task("density").model.network.backbone.stages[1].blocks[-1],
    }[name]


def raising(error):
    def hook(*_):
        raise error

    return hook


def test_sound_models_pass(self_test):
    assert self_test() is None


@pytest.mark.parametrize("name", ["bac", "masses", "calcifications", "density"])
@pytest.mark.parametrize("fault", [lambda x: 3 * x + 4, lambda x: x * torch.nan], ids=["wrong", "nan"])
def test_a_wrong_answer_from_any_network_fails(served, self_test, name, fault):
    with layer_of(served, name).register_forward_hook(lambda _, __, x: fault(x)), pytest.raises(BrokenDeviceError):
        self_test()


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (RuntimeError("CUDA error: device-side assert triggered"), BrokenDeviceError),
        (torch.OutOfMemoryError("CUDA out of memory"), torch.OutOfMemoryError),
    ],
)
def test_a_cuda_error_means_a_broken_device_and_lack_of_memory_does_not(served, self_test, error, raised):
    with layer_of(served, "masses").register_forward_hook(raising(error)), pytest.raises(raised):
        self_test()


def test_a_blind_shipped_model_fails_even_if_the_reference_is_as_blind(served):
    with layer_of(served, "bac").register_forward_hook(lambda _, __, x: x - 50):
        self_test = SelfTest(served, served)
        with pytest.raises(BrokenDeviceError, match="does not find the simulated artery"):
            self_test()


@pytest.fixture
def sites_model(tmp_path):
    """Return a model that finds nothing in the simulated breast."""
    card = read_card(SHIPPED / "bac", "bac")
    network = load_network(SHIPPED / "bac", card, ARCHITECTURES)
    network.head.bias.data -= 20
    save_model(tmp_path, network, card)
    return tmp_path


def test_a_sites_model_is_held_to_its_own_answer(load, sites_model):
    assert load(models={"bac": sites_model}).task("bac").identity == read_card(sites_model, "bac").identity


def test_a_wrong_answer_at_start_stops_the_worker(load, served, sites_model, monkeypatch):
    load_bac = BacModel.load

    def with_other_weights(folder, runtime):
        model = load_bac(folder, REFERENCE)
        return replace(model, quantised=layer_of(served, "bac")) if runtime.int8 else model

    monkeypatch.setattr(BacModel, "load", with_other_weights)
    with pytest.raises(StartError, match=r"warm-up on CPU.*the BAC model's answer is wrong"):
        load(models={"bac": sites_model}, workers={"device": "cpu"})


def test_weights_that_are_not_finite_stop_the_worker(load, sites_model):
    card = read_card(sites_model, "bac")
    network = load_network(sites_model, card, ARCHITECTURES)
    network.head.bias.data[0] = torch.nan
    save_model(sites_model, network, card)
    with pytest.raises(StartError, match="not finite"):
        load(models={"bac": sites_model})
