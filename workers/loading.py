"""Load the configured models, and test them before they are used. Only a worker that analyses imports this."""

import cv2
import torch

from models.birads.model import BiradsModel
from models.pipeline import Pipeline, views_at_once
from models.runtime import REFERENCE, Runtime
from models.runtime.memory import tune_memory
from node.config import Config
from node.jobs.faults import BrokenDeviceError
from node.site import StartError
from workers.self_test import SelfTest


def load_pipeline(config: Config) -> Pipeline:
    return load_with_self_test(config)[0]


def load_with_self_test(config: Config) -> tuple[Pipeline, SelfTest]:
    """Return the pipeline, and the test that it has just passed."""
    tune_memory()
    try:
        runtime = Runtime.choose(config.workers.device, config.workers.precision)
        # Views are read side by side, which keeps the cores busier than sharing out each operation does.
        cv2.setNumThreads(1)
        torch.set_num_threads(max(1, torch.get_num_threads() // views_at_once(runtime)))
        pipeline = _load(config, runtime, BiradsModel.load(config.models.birads, runtime))
        self_test = SelfTest(pipeline, _reference(config, pipeline))
    except (ValueError, FloatingPointError) as error:
        raise StartError(f"The models cannot be loaded: {error}") from error
    try:
        self_test()
    except BrokenDeviceError as error:
        raise StartError(
            f"The models fail their warm-up on {runtime}: {error}. Check the device and its driver, or set "
            "workers.precision to float32, or workers.device to cpu."
        ) from error
    return pipeline, self_test


def _load(config: Config, runtime: Runtime, birads: BiradsModel) -> Pipeline:
    return Pipeline.load(
        runtime,
        bac=config.models.bac,
        birads=birads,
        calibrations=config.calibration,
        bands=config.bac.bands,
        thresholds=config.birads.thresholds,
        density=config.models.density,
    )


def _reference(config: Config, served: Pipeline) -> Pipeline:
    """Return the same models in float32 on the CPU."""
    if served.runtime == REFERENCE:
        return served
    birads = served.task("birads").model
    # A site's class may not run on a CPU, and its ONNX file would only run there as it already does. Each is then held
    # to its own first answer.
    if not (birads.card.python or (birads.card.onnx and served.runtime.device.type == "cpu")):
        birads = BiradsModel.load(config.models.birads, REFERENCE)
    return _load(config, REFERENCE, birads)
