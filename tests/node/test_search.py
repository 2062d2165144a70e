import pytest

from node.admin import actions
from node.ledger import search
from tests.making import header
from tests.node.acting import analysed, receive


@pytest.fixture
def archive(site):
    women = [
        ("Müller^Anna", "A1", "20260101", "0900"),
        ("MULLER^Berta^^", "A_", "20260215", "133000"),
        ("Ng^Mei=吴^美", "a%", "", ""),
    ]
    for n, (name, patient_id, date, time) in enumerate(women):
        uids = {"StudyInstanceUID": f"1.{n}", "SeriesInstanceUID": f"2.{n}", "SOPInstanceUID": f"3.{n}"}
        (analysed if n == 0 else receive)(
            site,
            header(
                PatientName=name,
                PatientID=patient_id,
                StudyDate=date,
                StudyTime=time,
                ReferringPhysicianName="MÜLLER^JÖRG" if n else "",
                **uids,
            ),
        )
    return site


def find(site, level, wanted, **query):
    with site.ledger.read() as connection:
        ids = search.matches(connection, level, {key: value.split("\\") for key, value in query.items()})
        return [answer[wanted] for answer in search.answers(connection, level, ids, [wanted])]


def test_matching(archive):
    cases = [
        ({}, "012"),
        ({"PatientName": "*"}, "012"),
        ({"PatientName": "müller^anna"}, "0"),
        ({"PatientName": "M?LLER*"}, "01"),
        ({"PatientName": "Muller^Berta"}, "1"),
        ({"PatientName": "Muller"}, ""),
        ({"PatientName": "Ng^Mei"}, "2"),
        ({"PatientName": "*美"}, "2"),
        ({"ReferringPhysicianName": "MÜLLER^JÖRG"}, "12"),
        ({"ReferringPhysicianName": "müller^jö*"}, "12"),
        ({"PatientID": "A*"}, "01"),
        ({"PatientID": "A_*"}, "1"),
        ({"PatientID": "*%"}, "2"),
        ({"PatientID": "' OR 1=1 --"}, ""),
        ({"StudyDate": "20260101"}, "0"),
        ({"StudyDate": "20260102-"}, "1"),
        ({"StudyDate": "-20260215"}, "01"),
        ({"StudyTime": "090000-1330"}, "01"),
        ({"StudyTime": "10-"}, "1"),
        ({"StudyInstanceUID": "1.0\\1.2\\9"}, "02"),
        ({"ModalitiesInStudy": "CT\\SR"}, "0"),
    ]
    assert [
        (query, "".join(uid[-1] for uid in find(archive, "STUDY", "StudyInstanceUID", **query))) for query, _ in cases
    ] == cases


def test_each_level_counts_and_lists(archive):
    assert find(archive, "PATIENT", "NumberOfPatientRelatedStudies") == [1, 1, 1]
    assert find(archive, "STUDY", "ModalitiesInStudy") == [["MG", "SR"], ["MG"], ["MG"]]
    assert find(archive, "STUDY", "NumberOfStudyRelatedSeries") == [3, 1, 1]
    assert find(archive, "SERIES", "NumberOfSeriesRelatedInstances", StudyInstanceUID="1.0") == [1, 1, 1]
    assert find(archive, "IMAGE", "SOPInstanceUID", SeriesInstanceUID="2.1", InstanceNumber="03") == ["3.1"]


def test_replaced_outputs_and_withdrawn_studies_are_not_offered(archive):
    before = set(find(archive, "IMAGE", "SOPInstanceUID", Modality="SR"))
    for uid in ("1.1", "1.2"):
        actions.withdraw(archive, uid, "admin")
    analysed(archive, header(StudyInstanceUID="1.0", SOPInstanceUID="3.9"))
    after = set(find(archive, "IMAGE", "SOPInstanceUID", Modality="SR"))
    assert len(after) == 2
    assert after & before == set()
    assert find(archive, "STUDY", "StudyInstanceUID") == ["1.0"]


@pytest.mark.parametrize("query", [{}, {"PatientID": ["*"]}, {"PatientID": []}])
def test_a_retrieval_must_name_what_it_wants(archive, query):
    with archive.ledger.read() as connection, pytest.raises(search.QueryError):
        search.to_retrieve(connection, "PATIENT", query)
