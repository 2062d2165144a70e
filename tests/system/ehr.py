"""A FHIR server for the tests: Medplum's router and validator, which `make test` installs from npm."""

import os
from pathlib import Path

import httpx

from benchmarks.rig.processes import LOOPBACK, Process, free_port

_MODULES = Path(__file__).parents[2] / "build/medplum/node_modules"


class Ehr(Process):
    def __init__(self, folder):
        port, script = free_port(), Path(__file__).with_name("medplum") / "server.cjs"
        super().__init__(
            ["node", script, port], folder / "ehr.log", port, env=os.environ | {"NODE_PATH": str(_MODULES)}
        )
        self.url = f"http://{LOOPBACK}:{port}/fhir"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def peer(self, **settings):
        return {"ae_title": "EHR", "url": self.url, "send": ["fhir"]} | settings

    def find(self, kind, **query):
        found = self.http.get(kind, params={"_count": 1000} | query).raise_for_status().json()
        return [each["resource"] for each in found.get("entry", [])]

    def add_patient(self, system, value):
        patient = {"resourceType": "Patient", "identifier": [{"system": system, "value": value}]}
        return self.http.post("Patient", json=patient).raise_for_status().json()
