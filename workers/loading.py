"""The one place where a worker imports torch."""

import cv2
import torch

from models.pipeline import VIEWS_AT_ONCE, Pipeline
from models.runtime import Runtime
from node.config import Config
from node.site import StartError


def load_pipeline(config: Config) -> Pipeline:
    # Views are read side by side, which keeps the cores busier than sharing out each operation does.
    cv2.setNumThreads(1)
    torch.set_num_threads(max(1, torch.get_num_threads() // VIEWS_AT_ONCE))
    try:
        runtime = Runtime.choose(config.workers.device, config.workers.precision)
        return Pipeline.load(runtime, config.models.bac, config.models.birads, config.calibration)
    except ValueError as error:
        raise StartError(f"The models cannot be loaded: {error}") from error
