"""The egress guard's address logic, and the secret box. Nothing here connects."""

from ipaddress import ip_address, ip_network
from uuid import uuid4

import pytest

from ports_common.base.egress import EgressGuard, EgressRefused
from ports_common.base.errors import Refusal
from ports_common.base.secret_box import SecretBox
from ports_common.base.settings import OutboundSettings

NOT_PUBLIC = """
    0.0.0.0 127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.8 198.18.0.1 224.0.0.1 240.0.0.1
    255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff02::1 ff0e::1 ::ffff:127.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::1 2001:db8::1
"""
PUBLIC = "8.8.8.8 172.32.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::8.8.8.8"


def test_only_public_addresses_are_permitted():
    addresses = (NOT_PUBLIC + PUBLIC).split()
    assert [text for text in addresses if EgressGuard(()).permits(ip_address(text))] == PUBLIC.split()


def test_an_operator_opens_just_the_listed_networks():
    guard = EgressGuard(OutboundSettings(egress_allow="10.1.0.0/16, fd00::/8").egress_allow)
    permitted = [guard.permits(ip_address(text)) for text in ("10.1.2.3", "fd00::1", "10.2.0.1", "127.0.0.1")]
    assert permitted == [True, True, False, False]


@pytest.mark.parametrize("host", ["localhost", "127.1", "2130706433", "0x7f.0.0.1"])
async def test_every_spelling_of_loopback_is_judged_by_its_address(host):
    with pytest.raises(EgressRefused, match="not a public address"):
        await EgressGuard(()).resolve(host, 80)
    assert await EgressGuard([ip_network("127.0.0.0/8")]).resolve(host, 80) == ["127.0.0.1"]


def box(key=None, previous=()):
    return SecretBox(OutboundSettings(secret_key=key and key * 32, previous_secret_keys=[k * 32 for k in previous]))


def test_a_secret_opens_only_unchanged_in_its_workspace_with_its_key():
    workspace = uuid4()
    sealed = box("a").seal(workspace, "hunter2 é")
    assert b"hunter2" not in sealed
    assert sealed != box("a").seal(workspace, "hunter2 é")
    assert box("a").unseal(workspace, sealed) == "hunter2 é"
    tampered = sealed[:-1] + bytes([sealed[-1] ^ 1])
    for opener, where, value in (
        (box("b"), workspace, sealed),
        (box("a"), uuid4(), sealed),
        (box("a"), workspace, tampered),
    ):
        with pytest.raises(Refusal, match="Save it again"):
            opener.unseal(where, value)


def test_after_a_key_change_old_secrets_open_and_new_ones_use_the_new_key():
    workspace, rotated = uuid4(), box("b", previous="a")
    assert rotated.unseal(workspace, box("a").seal(workspace, "old")) == "old"
    assert box("b").unseal(workspace, rotated.seal(workspace, "new")) == "new"


@pytest.mark.parametrize("previous", ["", "a"])
def test_nothing_is_sealed_without_a_current_key(previous):
    with pytest.raises(Refusal, match="sets PORTS_SECRET_KEY"):
        box(previous=previous).seal(uuid4(), "secret")
