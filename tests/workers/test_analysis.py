from mammography.folders import open_study
from mammography.reports import build
from node.config import Config
from node.ledger import intake
from node.ledger.roster import Queue
from node.site import Site
from tests.node.acting import only_study, receive
from workers.analysis import analyse_next
from workers.heartbeat import Heartbeat


def test_an_error_while_reports_are_built_leaves_no_file_and_the_study_is_tried_again(
    pipeline, study, tmp_path, monkeypatch
):
    site, files = Site.open(Config(data_dir=tmp_path)), open_study(study[:1])
    receive(site, next(iter(files)))
    with site.ledger.write() as connection:
        intake.queue_complete(connection)
    before = set(tmp_path.glob("objects/*/*"))
    monkeypatch.setattr(build, "cad_sr", lambda _: 1 / 0)  # the last one to be built
    assert analyse_next(site, Heartbeat(site, [Queue.ANALYSE], "", []), lambda *_: pipeline.analyse(files))
    failed = only_study(site)
    assert (failed.state, failed.revision, "ZeroDivisionError" in failed.note) == ("queued", 0, True)
    assert set(tmp_path.glob("objects/*/*")) == before
