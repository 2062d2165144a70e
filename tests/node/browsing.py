"""The console in this process, and callers who are logged in to it."""

from fastapi.testclient import TestClient

from node.admin import accounts
from node.roles import Role

BASE = "http://localhost"
PASSWORD = "seven quiet herons"


def client(app, bearer=None, address="10.0.0.1"):
    headers = {"Origin": BASE} | ({"Authorization": f"Bearer {bearer}"} if bearer else {})
    return TestClient(app, base_url=BASE, headers=headers, follow_redirects=False, client=(address, 1))


def log_in(http, name, password=PASSWORD, **fields):
    return http.post("/login", data={"name": name, "password": password, **fields})


def person(app, name, role=Role.VIEWER):
    """Add an account, and return a browser that is logged in to it."""
    accounts.add_user(app.state.site, name, role, PASSWORD)
    http = client(app)
    assert log_in(http, name).status_code == 303
    return http
