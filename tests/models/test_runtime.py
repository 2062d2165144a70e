"""No test needs a GPU: its errors are injected."""

import gc
import os
import weakref
from dataclasses import replace

import pytest
import torch

from models import runtime
from models.bac.networks import VesselNet
from models.runtime import REFERENCE, Runtime, checked, is_gpu_fault, is_machine_fault
from models.runtime.windows import slide
from tests.making import findings_of

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12020)."


def test_a_frozen_network_computes_what_it_was_trained_to():
    torch.manual_seed(0)
    network, image = VesselNet(), torch.randn(2, 1, 64, 96)
    with torch.no_grad():
        network(3 * image + 1)  # This gives the batch norms something to fold.
        assert torch.allclose(REFERENCE.freeze(network)(image), network.eval()(image), atol=1e-5)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_half_precision_can_be_forced_on_any_processor(precision):
    network, image = VesselNet().eval(), torch.randn(32, 32)
    half = Runtime.choose("cpu", precision)
    with torch.no_grad():
        exact = network(image[None, None]).numpy()
    assert checked(half.freeze(network)(half.batch(image.numpy()))) == pytest.approx(exact, abs=0.1)


def test_a_precision_that_is_asked_for_turns_int8_off():
    assert Runtime.choose("cpu").int8
    assert Runtime.choose("cpu", "float32") == REFERENCE


def test_output_that_is_not_finite_is_an_error():
    with pytest.raises(FloatingPointError):
        checked(torch.tensor([0, torch.nan]))


def test_output_that_is_not_finite_on_a_gpu_is_laid_to_the_machine():
    class OnGpu(torch.Tensor):
        is_cuda = True

    with pytest.raises(RuntimeError) as raised:
        checked(torch.tensor([torch.nan]).as_subclass(OnGpu))
    assert is_machine_fault(raised.value)


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: an illegal memory access was encountered",
        "CUDNN_STATUS_EXECUTION_FAILED",
        "CUBLAS_STATUS_NOT_INITIALIZED",
        "GET was unable to find an engine to execute this computation",
    ],
)
def test_the_errors_of_each_gpu_library_are_known(message):
    assert is_gpu_fault(RuntimeError(message))


def test_lack_of_memory_leaves_the_gpu_usable():
    assert not is_gpu_fault(torch.OutOfMemoryError("CUDA out of memory"))


@pytest.fixture
def pci_device(tmp_path, monkeypatch):
    """Give the machine an old driver, and one PCI device of the vendor that the test writes."""

    def ones(*_, **__):
        raise RuntimeError(f"{OLD_DRIVER}\nPlease update your GPU driver.")

    device = tmp_path / "0000:01:00.0"
    device.mkdir()
    (device / "class").write_text("0x030200\n")
    monkeypatch.setattr(runtime, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(torch, "ones", ones)
    return device


def test_auto_says_why_it_passed_over_a_card(pci_device, caplog):
    (pci_device / "vendor").write_text("0x10de\n")
    assert Runtime.choose().device.type == "cpu"
    assert OLD_DRIVER in caplog.text


def test_auto_says_nothing_on_a_machine_without_an_nvidia_card(pci_device, caplog):
    (pci_device / "vendor").write_text("0x1a03\n")
    assert Runtime.choose().device.type == "cpu"
    assert not caplog.text


def test_cuda_that_was_asked_for_and_does_not_work_is_explained(pci_device):
    with pytest.raises(ValueError, match=r"no CUDA device that works .*driver on your system is too old"):
        Runtime.choose("cuda")


class Cramped:
    """Runs out of memory at its first call, and notes at later ones whether that call's tensor is still held."""

    def __init__(self):
        self.tensor, self.held = None, []

    def __call__(self):
        if self.tensor:
            self.held.append(self.tensor() is not None)
            return
        activations = torch.zeros(8)
        self.tensor = weakref.ref(activations)
        error = torch.OutOfMemoryError()  # The frame and the error now refer to each other.
        raise error


@pytest.fixture
def cramped():
    gc.disable()
    yield Cramped()
    gc.enable()


def test_smaller_windows_get_the_memory_of_the_failed_pass(cramped):
    slide(lambda strip: cramped() or strip, torch.ones(1, 1, 800, 64))
    assert set(cramped.held) == {False}


def test_views_that_take_turns_get_the_memory_of_the_failed_pass(pipeline, study, cramped):
    density = pipeline.task("density")

    class Task:
        identity, conclude = density.identity, density.conclude

        def read(self, prepared, watch):
            return cramped() or density.read(prepared, watch)

    assert findings_of(replace(pipeline, tasks=[Task()]), study[:1]).used
    assert cramped.held == [False]


@pytest.mark.parametrize(
    ("device", "cores", "studies"), [("cpu", 32, 1), ("cuda", 2, 2), ("cuda", 8, 3), ("cuda", 64, 5)]
)
def test_only_a_worker_with_a_gpu_overlaps_studies(pipeline, monkeypatch, device, cores, studies):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
    assert replace(pipeline, runtime=Runtime(torch.device(device), torch.float16)).studies_at_once == studies
