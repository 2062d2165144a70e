"""What an HL7 receiver's answer means, and TLS."""

import socket
from types import SimpleNamespace

import pytest

from benchmarks.rig.certificates import authority
from benchmarks.rig.processes import LOOPBACK, free_port
from benchmarks.rig.ris import Ris, acknowledgement
from node.config import Config, Peer, Tls
from node.destinations import UnreachableError, destination_for, mllp
from node.network.transport import tls_context
from tests.mammography.messages.samples import FAILURE, message

ID = "12345678901234567890"


def destination(url, tls=None, **settings):
    peer = Peer(ae_title="RIS", url=url, send=["hl7"], tls=bool(tls), **settings)
    return destination_for(SimpleNamespace(config=Config(tls=tls)), peer)


def deliver(receiver, folder, **identity):
    sent = message(FAILURE, **identity)
    (folder / "message").write_bytes(receiver.encode(sent))
    return receiver.deliver(SimpleNamespace(sop_instance_uid=sent.uid), folder / "message")


@pytest.mark.parametrize(
    ("reply", "answer", "may_have_arrived"),
    [
        (acknowledgement(ID), "done", False),
        (acknowledgement(ID, "CA"), "done", False),
        (acknowledgement(ID).replace("\rMSA", "\r\nMSA"), "done", False),
        (acknowledgement(ID, "AE"), "refused", False),
        (acknowledgement("", "AR"), "refused", False),
        (acknowledgement("another"), "refused", True),
        (acknowledgement(""), "refused", True),
        (acknowledgement(ID, "OK"), "refused", True),
        ("\x0bOK\x1c\r", "refused", True),
        ("HTTP/1.1 400\x1c\r", "refused", True),
        ("\x0b" + "x" * 70_000, "refused", True),
        (acknowledgement(ID)[:-2], "later", True),
        ("", "later", True),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_only_an_accepting_acknowledgement_of_this_message_is_delivery(reply, answer, may_have_arrived, tmp_path):
    with Ris() as ris:
        ris.next_replies = [lambda _: reply]
        outcome = deliver(destination(ris.url), tmp_path)
    assert outcome.answer == answer
    assert outcome.unanswered == may_have_arrived


def test_a_refusal_is_logged_by_its_codes_and_not_its_words(tmp_path):
    with Ris() as ris:
        ris.next_replies = [lambda _: acknowledgement(f"{ID}|no Abel", "AE", "ERR|||204^Abel is unknown|E\r")]
        problem = deliver(destination(ris.url), tmp_path).problem
    assert problem == "it refused the message (AE, HL7 error 204); its own log says why"


def test_a_silent_receiver_is_tried_later(tmp_path, monkeypatch):
    monkeypatch.setattr(mllp, "ACK_SECONDS", 0.05)
    with socket.create_server((LOOPBACK, 0)) as silent:
        outcome = deliver(destination(f"mllp://{LOOPBACK}:{silent.getsockname()[1]}"), tmp_path)
    assert outcome.answer == "later"
    assert outcome.unanswered


def test_the_site_names_both_ends_and_the_issuer_that_its_images_lack(tmp_path):
    names = {"sending_facility": "A", "receiving_facility": "B", "default_issuer": "MAIN"}
    with Ris() as ris:
        deliver(destination(ris.url, hl7=names), tmp_path, issuer="")
    assert ris.received[0].startswith("MSH|^~\\&|MAMMONODE|A|RIS|B|")
    assert "|ANNA-ID^^^MAIN|" in ris.received[0]


def test_check_sends_nothing_and_fails_on_a_closed_port():
    with Ris() as ris:
        destination(ris.url).check()
    assert ris.received == []
    with pytest.raises(UnreachableError, match="check its url"):
        destination(f"mllp://{LOOPBACK}:{free_port()}").check()


def test_with_tls_both_sides_show_a_certificate(tmp_path, monkeypatch):
    authority(tmp_path, "node")
    tls = Tls(certificate=tmp_path / "node.pem", key=tmp_path / "node.key", ca=tmp_path / "ca.pem")
    with Ris(tls_context(tls, server=True)) as ris:
        destination(ris.url, tls).check()
        assert deliver(destination(ris.url, tls), tmp_path).answer == "done"
        anonymous = destination(ris.url.replace("mllp", "mllps"))
        with pytest.raises(UnreachableError, match="its certificate"):
            deliver(anonymous, tmp_path)
        monkeypatch.setenv("SSL_CERT_FILE", str(tls.ca))
        with pytest.raises(UnreachableError, match="trusts this node"):
            anonymous.check()
    assert len(ris.received) == 1
