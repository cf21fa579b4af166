import base64
import binascii
import os
import subprocess

import nkeys
import pytest
from servers import PATIENCE, Broker, Nats, free_port, until

import harken
from harken import _api

POLICY = """admin root;
allow ann on staff where region = "EU" hide salary for 2d;
allow Door to publish on staff;
"""


def test_policy_and_logins(own_broker, monkeypatch):
    url = own_broker.url
    with harken.connect(url, owner="root") as setup:
        setup.add_source("staff")
        assert setup.policy() is None
        with pytest.raises(harken.QueryError, match="office:1"):
            setup.apply_policy("admin;", origin="office")
        assert setup.apply_policy(POLICY).admin
        login = setup.add_user("root")
    assert login.password not in repr(login)

    def log_in(name, password, **options):
        try:
            return harken.connect(url, user=name, password=password, **options)
        except harken.LoginError:
            return None

    until(own_broker.needs_a_login)
    root = log_in("root", login.password)
    passwords = {name: root.add_user(name).password for name in ("ann", "Door")}
    assert {(it.name, it.admin) for it in root.users()} == {
        ("Door", False),
        ("ann", False),
        ("root", True),
    }
    assert (root.policy().admins, root.policy().grants[0].line) == (["root"], 2)
    event = {"region": "EU", "salary": 5}
    decision = root.explain_policy("ann", "staff", event, at="2026-01-01", headers={"A": "b"})
    assert (decision.allowed, decision.event) == (True, {"region": "EU"})

    monkeypatch.setenv("NATS_URL", url.replace("//", f"//ann:{passwords['ann']}@"))
    ann, door = harken.connect(), log_in("Door", passwords["Door"])
    assert ann.owner == "ann" and passwords["ann"] not in repr(ann)
    results = ann.watch("pay", "from staff")
    door.publish_many("staff", [{"region": "US"}, event])
    assert results.next(PATIENCE).data == {"region": "EU"}
    assert ann.status().withheld
    with pytest.raises(harken.ForbiddenError):
        ann.users()
    with pytest.raises(harken.ForbiddenError):
        ann.publish("staff", event)
    with pytest.raises(harken.DeniedError, match=r"publish on `harken\.api\.Door\.ping`"):
        log_in("ann", passwords["ann"], owner="Door")

    # NATS tells of a forbidden event on the connection, and never acknowledges it.
    publisher = door.publisher()
    publisher.publish("staff", event)
    publisher.flush()
    root.apply_policy(POLICY.replace("publish on staff", "publish on other"))
    publisher.publish("staff", event)
    with pytest.raises(harken.PublishError, match="does not let this user publish on `staff`"):
        publisher.flush()

    monkeypatch.setattr(_api, "_PING_TIMEOUT", 1.0)
    renewed = root.reset_password("ann")
    with pytest.raises(harken.LoginError):
        results.take(5, timeout=PATIENCE)
    monkeypatch.undo()
    log_in("ann", renewed.password).close()
    root.remove_user("ann")
    assert log_in("ann", renewed.password) is None
    root.remove_policy()
    assert root.policy() is None
    for client in (root, ann, door):
        client.close()


def new_nkey():
    raw = bytes([18 << 3 | 5, 0]) + os.urandom(32)
    seed = base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).rstrip(b"=")
    return seed.decode(), nkeys.from_seed(bytearray(seed)).public_key.decode()


def test_a_server_of_ones_own_with_tls_nkeys_and_other_permissions(tmp_path):
    certificate, key, seed_file = tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "seed"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *names, *files], check=True, capture_output=True)
    seed, public = new_nkey()
    seed_file.write_text(f"# a user\n{seed}\n")
    config = f"""
        tls {{
            cert_file: "{certificate}", key_file: "{key}"
            ca_file: "{certificate}", verify: true
        }}
        authorization {{ users = [
            {{ nkey: {public} }}
            {{ user: usual, password: "p@ss", permissions: {{ subscribe: "_INBOX.>" }} }}
            {{ user: deaf, password: secret, permissions: {{ subscribe: "other" }} }}
        ] }}"""
    tls = {"tls_certificate": certificate, "tls_key": key, "tls_authority": certificate}
    with Nats(tmp_path / "nats", config) as server:
        # Only NATS's answer to a request says that there is no broker, so the inbox works.
        with pytest.raises(harken.NoBrokerError, match="harken serve"):
            harken.connect(server.url, nkey_file=seed_file, **tls)
        usual = server.url.replace("//", "//usual:p%40ss@")
        with harken.connect(usual, broker_optional=True, **tls) as client:
            assert client._twin._api.link._session._inbox.startswith("_INBOX.")
        with pytest.raises(harken.DeniedError, match="subscribe to `_INBOX"):
            harken.connect(server.url, user="deaf", password="secret", **tls)
        with pytest.raises(harken.LoginError) as refused:
            harken.connect(server.url.replace("//", "//deaf:mistaken@"), **tls)
        assert "mistaken" not in str(refused.value)
        with pytest.raises(harken.ConnectError, match="certificate"):
            harken.connect(server.url, nkey_file=seed_file)
        with pytest.raises(harken.InvalidError, match="not a credentials file"):
            harken.connect(server.url, credentials_file=seed_file)
        with pytest.raises(FileNotFoundError, match="missing"):
            harken.connect(server.url, tls_authority=tmp_path / "missing")


def test_a_token_and_a_list_of_servers(tmp_path):
    dead = f"nats://127.0.0.1:{free_port()}"
    with (
        Nats(tmp_path / "nats", "jetstream {}\nauthorization { token: sesame }") as server,
        Broker(tmp_path / "broker", "--user", "sesame", on=server.url),
        harken.connect(f"{dead}, {server.url}", user="sesame") as client,
    ):
        assert (client.owner, client.sources()) == ("default", [])
        with pytest.raises(harken.RefusedError) as refused:
            client.publish("undeclared", {})
        assert refused.value.code == "no_source"
    with pytest.raises(harken.ConnectError, match=f"cannot connect to NATS at {dead}: .+"):
        harken.connect(dead)


@pytest.mark.parametrize("url", ["http://127.0.0.1", "nats://", "nats://a:secret@127.0.0.1:port"])
def test_a_bad_url_is_refused_without_being_shown(url):
    with pytest.raises(harken.InvalidError) as refused:
        harken.connect(url)
    assert "secret" not in str(refused.value)
