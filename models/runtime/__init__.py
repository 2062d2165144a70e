"""Where, and at what precision, networks run."""

import copy
import gc
import logging
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from mammography.arrays import Array

Network = TypeVar("Network", bound=nn.Module)

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"
_GPU_ERROR = re.compile("cuda|cudnn|cublas|unable to find an engine", re.IGNORECASE)

log = logging.getLogger("mammonode")


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    int8: bool = False  # The networks that read the full resolution then run in 8-bit integers.

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Runtime":
        chosen = _choose_device(device)
        if precision != "auto":
            return cls(chosen, getattr(torch, precision))
        if chosen.type == "cuda":
            has_bfloat16 = torch.cuda.get_device_capability(chosen) >= (8, 0)
            return cls(chosen, torch.bfloat16 if has_bfloat16 else torch.float16)
        # Without the instructions for it, bfloat16 is slower than float32.
        uses_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
        has_bfloat16 = uses_avx512 and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
        return cls(chosen, torch.bfloat16 if has_bfloat16 else torch.float32, int8=True)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"
        precision = str(self.dtype).removeprefix("torch.")
        return f"{name}, int8 and {precision}" if self.int8 else f"{name}, {precision}"

    def freeze(self, network: Network) -> Network:
        """Return a copy for inference, with each batch norm folded into the convolution before it."""
        frozen = copy.deepcopy(network).eval().requires_grad_(False)
        for parent in list(frozen.modules()):
            for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(parent, name, fuse_conv_bn_eval(layer, norm))
                    setattr(parent, next_name, nn.Identity())
        return frozen.to(self.device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def batch(self, image: Array) -> Tensor:
        return torch.from_numpy(image)[None, None].to(self.device, self.dtype)


# Every faster way of running a network is checked against this one.
REFERENCE = Runtime(torch.device("cpu"), torch.float32)


def _choose_device(name: str) -> torch.device:
    if name == "cpu":
        return torch.device(name)
    device = torch.device("cuda" if name == "auto" else name)
    if not (reason := _why_unusable(device)):
        return device
    if name != "auto":
        raise ValueError(
            f"device {name!r} was asked for, but torch finds no CUDA device that works ({reason}): use 'auto' or 'cpu'"
        )
    if _has_nvidia_card():
        log.warning("This machine has an NVIDIA card, but the CPU is used, as torch cannot use the card: %s", reason)
    return torch.device("cpu")


def _why_unusable(device: torch.device) -> str | None:
    """Run one operation, because torch also calls a card available when it has no code for it."""
    try:
        torch.ones(1, device=device).sum().item()
    except (AssertionError, RuntimeError) as error:  # A build of torch without CUDA raises the first.
        return str(error).partition("\n")[0] or type(error).__name__
    return None


def _has_nvidia_card() -> bool:
    """Ask the PCI bus, which lists a card even if no driver is installed."""
    return any(
        (each / "vendor").read_text().strip() == _NVIDIA
        and (each / "class").read_text().startswith(_DISPLAY_CONTROLLER)
        for each in PCI_DEVICES.glob("*")
    )


def is_gpu_fault(error: Exception) -> bool:
    """Return whether the GPU failed for a reason other than lack of memory. Its context may then be beyond use."""
    if not isinstance(error, RuntimeError) or isinstance(error, torch.OutOfMemoryError):
        return False
    return bool(_GPU_ERROR.search(str(error)))


def is_machine_fault(error: Exception) -> bool:
    """Return whether the disk, the memory or the GPU failed, and not the study."""
    if isinstance(error, OSError | MemoryError | torch.OutOfMemoryError):
        return True
    return is_gpu_fault(error) or (isinstance(error, RuntimeError) and "can't allocate memory" in str(error))


def release_gpu_memory() -> None:
    """Free the tensors of a pass that ran out of memory. Call it after the `except` block, which still holds them."""
    gc.collect()  # An error's traceback is often part of a reference cycle.
    torch.cuda.empty_cache()


def checked(output: Tensor) -> Array:
    """Refuse output that is not finite. A NaN compares as below every threshold, so it would read as no finding."""
    if torch.isfinite(output.float().sum()):
        return output.float().cpu().numpy()
    if output.is_cuda:  # A failing card does this too, so the study is tried again after a self-test.
        raise RuntimeError("the network's output on the CUDA device is not finite")
    raise FloatingPointError("the network's output is not finite")
