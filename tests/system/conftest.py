import pytest

from benchmarks.rig.nodes import Node
from benchmarks.rig.servers import Orthanc


@pytest.fixture(scope="module")
def pacs(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("pacs")) as server:
        yield server


@pytest.fixture(scope="module")
def node(tmp_path_factory, pacs):
    """With its default, embedded broker and ledger, delivering to Orthanc."""
    with Node(tmp_path_factory.mktemp("node"), [pacs.peer()]) as running:
        pacs.know(running.port)
        yield running
    assert "Traceback" not in running.log
