import contextlib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from node.config import Config, ConfigError, load_config

SHIPPED = Path(__file__).parents[2] / "config.yaml"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "config.yaml")


@pytest.mark.parametrize("text", ["", "# nothing\n", "study:\n  # quiet_seconds: 1\n", SHIPPED.read_text()])
def test_the_shipped_file_shows_the_defaults(tmp_path, text):
    assert load(tmp_path, text).model_dump() == Config(data_dir=tmp_path / "data").model_dump()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    assert load(tmp_path, "port: 104\r\n# é\r\n", encoding).port == 104


def test_values_that_yaml_would_misread(tmp_path):
    config = load(tmp_path, "ae_title: NO\nport: 0104\npeers: [{ae_title: 1234, host: '::1'}]\nbirads: {report: none}")
    assert config.ae_title == "NO"
    assert config.port == 104
    assert config.peers[0].ae_title == "1234"
    assert config.birads.report == "none"


def test_emptied_peers_let_nobody_in(tmp_path):
    assert load(tmp_path, "peers:\n  # - ae_title: '*'\n").peers == []


def test_one_title_may_call_from_several_hosts_and_a_secret_may_hold_a_dollar(tmp_path):
    hosts = "[{ae_title: A, host: 10.1.0.5}, {ae_title: A, host: 10.1.0.0/16}, {ae_title: A, host: '::1'}]"
    config = load(tmp_path, f"web: {{token: ab$CD}}\npeers: {hosts}")
    assert len(config.peers) == 3
    assert config.web.token.get_secret_value() == "ab$CD"


def test_an_hl7_receiver_and_a_fhir_server_need_only_a_url(tmp_path):
    ris = '{ae_title: RIS, url: "mllp://127.0.0.1:2575", send: [hl7]}'
    ehr = '{ae_title: EHR, url: "https://ehr.example/fhir", send: [fhir]}'
    config = load(tmp_path, f"peers: [{ris}, {ehr}]")
    assert {title: peer.message_kind for title, peer in config.destinations.items()} == {"RIS": "hl7", "EHR": "fhir"}


def test_a_peer_overrides_only_what_it_names(tmp_path):
    config = load(
        tmp_path,
        "study: {quiet_seconds: 7, expect_raw: true}\npeers: [{ae_title: A, host: a, study: {quiet_seconds: 0}}]",
    )
    policy = config.policy_for(config.peers[0])
    assert policy.quiet_seconds == 0
    assert policy.expect_raw is True


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("port: 1\nae_titel: X", "line 2: ae_titel: unknown key; did you mean ae_title"),
        ("study:\n  quiet_secs: 3", "line 2: study.quiet_secs: unknown key; did you mean quiet_seconds"),
        ("\n\nport: 70000", "line 3: port: '70000' is not valid"),
        ("port: 1\nport: 2", "line 2: port: this key is given twice"),
        ("study: {quiet_seconds: -1}", "line 1: study.quiet_seconds"),
        ("peers:\n- {ae_title: A, host: a}\n- {ae_title: B, host: b, send: [seg]}", "line 3: peers: to send to it"),
        ("peers:\n- ae_title: A\n  host: a\n  allow: [stor]", "line 4: peers.allow: .*'store' or 'query'"),
        ("peers:\n- ae_title: A\n  allow: [store]", "line 2: peers: add its host"),
        ("peers:\n- {ae_title: A, host: 'pacs:104'}", "line 2: peers.host: .*no port"),
        ("peers:\n- {ae_title: A, host: a, tls: true}", "line 2: peers.tls: add the node's certificate"),
        ("peers:\n- ae_title: *\n", "line 2: .*quote"),
        ("study:\n\tquiet_seconds: 1", "line 2: .*not tabs"),
        ("models: {bac: nowhere}", "line 1: models.bac: .*does not exist"),
        (
            "web: {token: '${UNSET_FOR_THIS_TEST}'}",
            "line 1: web.token: set the environment variable UNSET_FOR_THIS_TEST",
        ),
        ("host: 127.000.000.010", "line 1: host: .*no leading zeros"),
        ("peers:\n- {ae_title: A, host: 10.1.21}", "line 2: peers.host: .*four numbers"),
        ("peers:\n- {ae_title: A, host: 0x7f.0.0.1}", "line 2: peers.host: .*four numbers"),
        ("peers:\n- {ae_title: A, host: 10.1.0.0/33}", "line 2: peers.host: .*at most 32 bits"),
        ("peers:\n- {ae_title: A, host: pacs/16}", "line 2: peers.host: .*write a network"),
        ("host: 10.1.0.0/16", "line 1: host: .*not a network"),
        ("peers:\n- {ae_title: A, host: a}\n- {ae_title: A, host: A}", "line 3: peers.ae_title: an earlier entry"),
        ("peers:\n- {ae_title: A, host: 10.1.0.0/16}\n- {ae_title: A, host: 10.1.0.5}", "line 3: .*an earlier entry"),
        ("web: {token: $TOKEN}", "line 1: web.token: write an environment variable as"),
        ("web:\n  token: ${TOKEN:-x}", "line 2: web.token: write an environment variable as"),
        ("database: postgresql://a:$PASSWORD@db/x", "line 1: database: write an environment variable as"),
        ("data_dir: $HOME/data", "line 1: data_dir: write an environment variable as"),
        ("web: {token: None}", "line 1: web.token: this word would become the secret"),
        ("exclude:\n  procedures: [\u201c*biopsy*\u201d]", "line 2: exclude.procedures: curly quotes"),
        (
            "birads:\n  thresholds:\n" + "  - {device: A, model: 0123456789ab, upper: 0.3}\n" * 2,
            "line 4: birads.thresholds: this device and model are given twice",
        ),
        ("peers:\n- {ae_title: A, url: 'mllp://a', send: [hl7]}", "line 2: peers.url: write it as mllp://HOST:PORT"),
        ("peers:\n- {ae_title: A, url: 'mllp://a:x', send: [hl7]}", "line 2: peers.url: write its port as a number"),
        ("peers:\n- {ae_title: A, url: 'mllp://a:1', send: [seg]}", "line 2: peers: .*go together"),
        ("peers:\n- {ae_title: A, host: a, port: 1, send: [hl7]}", "line 2: peers: .*go together"),
        ("peers:\n- {ae_title: A, url: 'https://a', send: [fhir, seg]}", "line 2: peers: .*gets nothing else"),
        ("peers:\n- {ae_title: A, url: 'https://a', send: [oru]}", "line 2: peers.send: .*choose from .*hl7, fhir"),
        ("peers:\n- {ae_title: A, url: 'http://a', send: [fhir], authorization: x}", "line 2: peers: .*unencrypted"),
        ("peers:\n- {ae_title: A, url: 'http://a', send: [seg], tls: true}", "line 2: peers: tls needs an https url"),
        (
            "peers:\n- {ae_title: A, url: 'https://a', send: [fhir], only: {bac: yes}}",
            "line 2: peers.only.bac: .*'present'",
        ),
        (
            "peers:\n- {ae_title: A, url: 'https://a', send: [fhir], only: {recall: false}}",
            "line 2: peers.only: recall can only",
        ),
        (
            "birads: {report: none}\npeers:\n- {ae_title: A, url: 'https://a', send: [fhir], only: {recall: true}}",
            "line 3: peers.only: birads.report is none",
        ),
        ("just words", "line 1: the file: it should hold keys"),
    ],
)
def test_a_mistake_gets_its_line_and_a_remedy(tmp_path, text, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load(tmp_path, text)


def test_secrets_come_from_the_environment_and_are_not_echoed(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    config = load(tmp_path, "database: postgresql://a:${PASSWORD}@db/x")
    assert config.database == "postgresql://a:hunter2@db/x"
    with pytest.raises(ConfigError) as refused:
        load(tmp_path, "database: mysql://a:${PASSWORD}@db/x")
    assert "hunter2" not in f"{refused.value} {config!r}"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.integers(0, len(SHIPPED.read_text())), st.integers(0, 40), st.text(":-[]{}&*!#'\"\n <?~x0", max_size=4))
def test_any_slip_of_the_hand_is_read_or_explained(tmp_path, start, length, typed):
    text = SHIPPED.read_text()
    with contextlib.suppress(ConfigError):
        assert isinstance(load(tmp_path, text[:start] + typed + text[start + length :]), Config)
