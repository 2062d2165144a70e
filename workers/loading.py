"""The one place where a worker imports torch."""

import cv2

from models.pipeline import Pipeline
from models.runtime import Runtime
from node.config import Config
from node.site import StartError


def load_pipeline(config: Config) -> Pipeline:
    cv2.setNumThreads(1)  # views are read side by side
    try:
        runtime = Runtime.choose(config.workers.device, config.workers.precision)
        return Pipeline.load(runtime, config.models.bac, config.models.birads, config.calibration)
    except ValueError as error:
        raise StartError(f"The models cannot be loaded: {error}") from error
