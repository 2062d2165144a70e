import os
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks.rig.images import small_study
from mammography.images.header import Kind

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SLOWEST_FIRST = ("tests/system/test_faults.py", "tests/models/test_training.py", "tests/system/", "tests/models/")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Start with the slow files, so that no process is left with one of them after the others have finished."""
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in SLOWEST_FIRST])


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("MAMMONODE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "dicom").is_dir():
        absent = pytest.fail if os.environ.get("MAMMONODE_REQUIRE_DATA") else pytest.skip
        absent(f"the real images are not in {folder}; set MAMMONODE_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def pipeline():
    from models.pipeline import Pipeline
    from models.runtime import Runtime

    return Pipeline.load(Runtime.choose())


@pytest.fixture(scope="session")
def paired_study(tmp_path_factory):
    """A small simulated exam with BAC: raw and processed images of four views, with their truth beside them."""
    return small_study(tmp_path_factory.mktemp("paired"), kinds=(Kind.PROCESSED, Kind.RAW))


@pytest.fixture(scope="session")
def study(paired_study):
    """Its processed images: L-CC, L-MLO, R-CC, R-MLO."""
    return [path for path in paired_study if "processed" in path.name]


@pytest.fixture(scope="session")
def clean_study(tmp_path_factory):
    return small_study(tmp_path_factory.mktemp("clean"), seed=2, bac=False)
