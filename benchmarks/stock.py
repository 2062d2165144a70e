"""The baselines: two stock MONAI networks, and our own networks, eager and in float32. Only their time matters."""

import time
from collections.abc import Callable

import torch
from monai.inferers.utils import sliding_window_inference
from monai.networks.nets.unet import UNet

from mammography.images.header import Header
from models.bac.networks import VesselNet
from models.birads.detectors import CalcificationNet, SoftTissueNet
from models.birads.paper import MultiViewNet
from models.density.measures import GRID_MM
from models.density.network import DensityNet
from models.preparation.breast import PIXEL_MM
from models.preparation.coarse import COARSE_MM


def best_of(repeats: int, action: Callable[[], object]) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


@torch.inference_mode()
def study_seconds(shape: tuple[int, int], device: torch.device) -> float:
    """Time the stock networks: four times the best of two runs on one view, which favours them."""
    unet = UNet(2, 1, 1, (16, 32, 64, 128, 256), (2, 2, 2, 2), num_res_units=2).eval().to(device)
    resnet = MultiViewNet.branch().eval().to(device)
    image, crop = torch.rand(1, 1, *shape), torch.rand(1, 1, *MultiViewNet.CROP)

    def view() -> None:
        logits = sliding_window_inference(image.to(device), (512, 512), 4, unet, overlap=0.25, mode="gaussian")
        assert isinstance(logits, torch.Tensor)
        logits.cpu()
        resnet(crop.to(device)).cpu()

    return 4 * best_of(2, view)


def our_networks(header: Header, device: torch.device) -> dict[str, Callable[[], object]]:
    """Return a run of each task's networks over the whole of one such image, with nothing done to make them fast."""

    def run(network: torch.nn.Module, pixel_mm: float) -> Callable[[], object]:
        assert header.spacing_mm
        sides = (
            32 * round(side * mm / pixel_mm / 32) for side, mm in zip(header.shape, header.spacing_mm, strict=True)
        )
        image, network = torch.rand(1, 1, *sides), network.eval().requires_grad_(False).to(device)

        def forward() -> None:
            network(image.to(device))
            if device.type == "cuda":
                torch.cuda.synchronize(device)

        return forward

    masses, calcifications = run(SoftTissueNet(), COARSE_MM), run(CalcificationNet(), PIXEL_MM)
    return {
        "BAC": run(VesselNet(), PIXEL_MM),
        "BI-RADS": lambda: (masses(), calcifications()),
        "Density": run(DensityNet().backbone, GRID_MM),
    }


def our_study_seconds(header: Header, device: torch.device) -> float:
    return 4 * sum(best_of(2, run) for run in our_networks(header, device).values())
