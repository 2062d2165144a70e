"""The real jobs, on tiny files, with stand-ins for the models, the reports and the PACS."""

import contextlib
from io import BytesIO

from pydicom import Dataset, dcmread, uid

from mammography.findings import Analysis, Findings, ImageFinding
from mammography.images.header import parse_header
from mammography.images.selection import candidates
from mammography.reports import OutputKind
from mammography.reports.build import Output
from mammography.reports.context import stamp
from node.admin import study, worklist
from node.destinations import Destination, UnreachableError
from node.jobs import analysis, delivery
from node.jobs.heartbeat import Heartbeat
from node.ledger import clock, events, intake, leases, priors, search, studies
from node.ledger.records import Answer, Outcome
from node.ledger.states import Queue
from tests.making import image, rejection_note
from tests.node.acting import admit

STUDY = "1.2.3"
ANNA = {"PatientID": "ANNA-ID", "PatientName": "Abel^Anna", "PatientBirthDate": "19510101", "AccessionNumber": "ACC-A"}
BETH = {"PatientID": "BETH-ID", "PatientName": "Bold^Beth", "PatientBirthDate": "19620202", "AccessionNumber": "ACC-B"}
VIEWS = (("L", "CC"), ("R", "CC"), ("L", "MLO"), ("R", "MLO"))


def mammogram(number, woman=ANNA, **attributes):
    uids = {"StudyInstanceUID": STUDY, "SOPInstanceUID": f"9.{number}"}
    return image(*VIEWS[number % 4], **uids | woman | attributes)


def encoded(dataset):
    buffer = BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def small_outputs(context):
    """Each lists the images that it was made from, in its Image Comments."""
    for kind in (OutputKind.MEASUREMENT_SR, OutputKind.SUMMARY) if context.sources else ():
        dataset = stamp(Dataset(), context, kind, uid.SecondaryCaptureImageStorage, "OT")
        dataset.ImageComments = " ".join(each.sop_instance_uid for each in context.findings.used)
        yield Output(kind, kind, parse_header(dataset), encoded(dataset))


class Clinic:
    def __init__(self, site, monkeypatch):
        self.site, self.pacs, self.runs = site, {}, 0
        self.down = False  # the PACS
        self.answer = Outcome(Answer.DONE)
        self.results = {}  # for the findings
        self.in_analysis = self.in_self_test = self.in_delivery = lambda: None
        self.heartbeat = Heartbeat(site, list(Queue))
        self.analysts = [
            analysis.Analyst(site, self.heartbeat, self._analyse, lambda: self.in_self_test()),
            analysis.Analyst(site, self.heartbeat),
        ]
        self.courier = delivery.Courier(site, self.heartbeat)
        monkeypatch.setattr(analysis, "build_outputs", small_outputs)
        monkeypatch.setattr(delivery, "destination_for", lambda site, peer: StandInPacs(site, peer, self))

    def _analyse(self, files, watch):
        self.runs += 1
        self.in_analysis()
        best = {ranked[0].image for ranked in candidates(list(files)).values()}
        for header in best:
            files[header].read_bytes()
        images = [
            ImageFinding.unused(each, each.reason or "passed over").model_copy(
                update={"used": True, "reason": None} if each in best else {}
            )
            for each in files
        ]
        results = {"bac": "present", "recall": True} | self.results if best else {"failure": "no mammogram"}
        return Analysis(Findings(study_instance_uid=next(iter(files)).study_instance_uid, images=images, **results))

    def send(self, *datasets):
        for dataset in datasets:
            admit(self.site, self.site.store.write_output(parse_header(dataset), encoded(dataset)))

    def reject(self, *datasets, title="113038"):
        self.send(*(rejection_note(each, title) for each in datasets))

    def analyse(self):
        with self.site.ledger.write() as connection:
            clock.restart_waits(connection)
            intake.queue_complete(connection)
            leases.sweep(connection)
        while self._end_waits() or sum(each.work() for each in self.analysts):
            pass

    def _end_waits(self):
        with self.site.ledger.write() as connection:
            ready = priors.done_waiting(connection, self.site.config)
            for each in ready:
                priors.end_wait(connection, each)
        return ready

    def deliver(self):
        while self.courier.work("PACS"):
            pass

    def run(self, *datasets):
        self.send(*datasets)
        self.analyse()
        self.deliver()

    def detail(self, study_uid=STUDY):
        with self.site.ledger.read() as connection:
            found = studies.by_uid(connection, study_uid)
            return found and study.detail(connection, found)

    def search(self, text):
        with self.site.ledger.read() as connection:
            return worklist.worklist(connection, worklist.Filter(search=text)).studies

    def retrieve(self, woman):
        with self.site.ledger.read() as connection:
            found = search.to_retrieve(connection, "PATIENT", {"PatientID": [woman["PatientID"]]})
        return [dcmread(self.site.store.path(each.path)) for each in found]

    def events(self, *actions):
        with self.site.ledger.read() as connection:
            return events.recent(connection, actions, 10**6, None)


class StandInPacs(Destination):
    def __init__(self, site, peer, clinic):
        super().__init__(site, peer)
        self._clinic = clinic

    def check(self):
        if self._clinic.down:
            raise UnreachableError("no answer")

    def connect(self, outputs):
        self.check()
        return contextlib.nullcontext()

    def deliver(self, output, path):
        answer, dataset = self._clinic.answer, dcmread(path)
        if answer.answer == Answer.DONE or answer.unanswered:
            self._clinic.pacs[output.sop_instance_uid] = dataset
        self._clinic.in_delivery()
        return answer
