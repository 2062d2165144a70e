"""Every route of the console, against every kind of caller."""

import re

import pytest
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from node.admin import accounts, actions, audit
from node.config import Config
from node.roles import Role
from node.site import Site
from node.web.guard import Needs
from node.web.server import create_app
from tests.node.browsing import client, person
from tests.node.clinic import ANNA, BETH, STUDY, Clinic, mammogram
from tests.node.conftest import PACS

OPEN = {
    "GET /healthz",
    "GET /readyz",
    "GET /metrics",
    "GET /openapi.json",
    "HEAD /openapi.json",
    "GET /login",
    "POST /login",
    "POST /logout",
    "ANY /static",
}
ABOVE_VIEWER = {
    "GET /api/studies/{uid}/objects/{sop_instance_uid}": Role.READER,
    "GET /api/studies/{uid}/findings": Role.READER,
    "GET /api/studies.csv": Role.READER,
    "GET /audit": Role.ADMINISTRATOR,
    "GET /audit/{number}": Role.ADMINISTRATOR,
    "GET /api/audit": Role.ADMINISTRATOR,
    "GET /api/audit/{number}": Role.ADMINISTRATOR,
    "POST /api/echo": Role.ADMINISTRATOR,
    "POST /api/quality/baseline": Role.ADMINISTRATOR,
    "POST /api/studies/{uid}/verdicts": Role.READER,
    "POST /api/studies/{uid}/release": Role.ADMINISTRATOR,
    "POST /api/studies/{uid}/reprocess": Role.ADMINISTRATOR,
    "POST /api/studies/{uid}/resend": Role.ADMINISTRATOR,
    "POST /api/studies/{uid}/withdraw": Role.ADMINISTRATOR,
}


def declared_roles(app):
    """The role that each route needs, or None, by its method and path."""
    found = {}
    for route in iter_route_contexts(app.routes):
        dependant = getattr(route, "dependant", None)
        calls = [each.call for each in dependant.dependencies] if dependant else []
        role = next((call.role for call in calls if isinstance(call, Needs)), None)
        for method in route.methods or ["ANY"]:
            assert f"{method} {route.path}" not in found
            found[f"{method} {route.path}"] = role
    return found


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return create_app(Site.open(Config(data_dir=tmp_path_factory.mktemp("data"))))


@pytest.fixture(scope="module")
def needs(app):
    return {route: role for route, role in declared_roles(app).items() if role}


def answers(http, routes):
    """Each route's status, for a study that does not exist."""
    requests = ((route, *re.sub(r"\{.*?\}", "1", route).split()) for route in routes)
    return {route: http.request(method, path).status_code for route, method, path in requests}


def refused(http, routes):
    found = answers(http, routes)
    assert not {code for code in found.values() if code == 401 or code >= 500}
    return {route for route, code in found.items() if code == 403}


def test_no_route_is_open_but_those_meant_to_be(app):
    assert {route for route, role in declared_roles(app).items() if not role} == OPEN


def test_the_walk_finds_a_route_that_names_no_role():
    careless = FastAPI(openapi_url=None)
    careless.get("/patients", include_in_schema=False)(list)
    assert declared_roles(careless) == {"GET /patients": None}


def test_the_roles_are_those_of_the_manual(needs):
    assert {route: needs[route] for route in ABOVE_VIEWER} == ABOVE_VIEWER


def test_a_viewer_can_change_nothing_but_her_password(needs):
    changes = {route for route, role in needs.items() if role == Role.VIEWER and not route.startswith("GET")}
    assert changes == {"POST /account"}


@pytest.mark.parametrize("caller", ["nobody", "a wrong token", "a made-up cookie", "a revoked key", "disabled"])
def test_every_route_refuses_a_stranger(app, needs, caller):
    site, http = app.state.site, client(app, "wrong" if caller == "a wrong token" else None)
    if caller == "a made-up cookie":
        http.cookies["mammonode-8080"] = "made-up"
    elif caller == "a revoked key":
        http = client(app, accounts.add_key(site, "old", Role.ADMINISTRATOR))
        accounts.revoke_key(site, "old", "test")
    elif caller == "disabled":
        http = person(app, "gone", Role.ADMINISTRATOR)
        accounts.disable(site, "gone", "test")
    assert answers(http, needs) == dict.fromkeys(needs, 401)


@pytest.mark.parametrize("kind", ["person", "key"])
@pytest.mark.parametrize(
    ("role", "beyond"),
    [("viewer", {"reader", "administrator"}), ("reader", {"administrator"}), ("administrator", set())],
)
def test_every_route_refuses_exactly_the_roles_below_it(app, needs, kind, role, beyond):
    if kind == "person":
        http = person(app, role, Role(role))
    else:
        http = client(app, accounts.add_key(app.state.site, role, Role(role)))
    assert refused(http, needs) == {route for route, needed in needs.items() if needed in beyond}


def test_the_token_may_do_everything(app, needs):
    assert refused(client(app, app.state.site.token), needs) == set()


def test_a_read_only_key_changes_nothing_and_its_tries_are_audited(app, needs):
    site = app.state.site
    changing = {route for route in needs if not route.startswith("GET")}
    assert refused(client(app, accounts.add_key(site, "ris", Role.ADMINISTRATOR, read_only=True)), needs) == changing
    tries = audit.search(site, "test", audit.Filter(person="key:ris", action="access refused"))
    assert {each.detail for each in tries} == changing


def test_every_route_that_shows_a_patient_names_her_in_the_audit_trail(tmp_path, monkeypatch, needs):
    site = Site.open(Config(data_dir=tmp_path, peers=[PACS]))
    Clinic(site, monkeypatch).run(mammogram(0), mammogram(1, BETH, StudyInstanceUID="1.2.4"))
    actions.withdraw(site, "1.2.4", "test")  # so that there is something to warn of
    app, values = create_app(site), {"uid": STUDY, "sop_instance_uid": "9.0", "number": 1, "name": "L-CC.jpg"}
    paths = [route.split()[1].format(**values) for route in needs if route.startswith("GET")]
    shown, audited = set(), set()
    for number, path in enumerate([*paths, "/api/studies?cursor=0"]):
        answer = client(app, accounts.add_key(site, str(number), Role.ADMINISTRATOR)).get(path)
        shown |= {(path, her["PatientID"]) for her in (ANNA, BETH) if any(each in answer.text for each in her.values())}
        entries = audit.search(site, "test", audit.Filter(person=f"key:{number}"))
        audited |= {(path, patient.patient_id) for each in entries for patient in each.patients}
    assert len(shown) > 10
    assert shown - audited == set()
