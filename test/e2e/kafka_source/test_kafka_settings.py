"""The [[kafka]] tables of the configuration file: security, and what is refused."""

import base64

import pytest

from harness.kafka import PASSWORD, USER, Registry, to_toml
from harness.server import Server

SCHEMA = {"type": "record", "name": "R", "fields": [{"name": "id", "type": "long"}]}


def sasl(kafka, password):
    return {
        "security.protocol": "sasl_ssl",
        "ssl.ca.location": str(kafka.certificate),
        "sasl": {"mechanism": "PLAIN", "username": USER, "password": password},
        "debug": "security,conf",
    }


@pytest.mark.parametrize("scheme", ["Basic", "Bearer"])
def test_tls_and_passwords_reach_the_broker_and_the_registry(kafka, start_source, tmp_path, scheme):
    secret = tmp_path / "secret"
    secret.write_text(PASSWORD + "\n")
    from_file = {"from-file": str(secret)}
    proof, credentials = {
        "Basic": (
            base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode(),
            {"user": USER, "password": from_file},
        ),
        "Bearer": (PASSWORD, {"token": from_file}),
    }[scheme]
    with Registry(kafka.identity, f"{scheme} {proof}") as registry:
        topic = kafka.create_topic()
        kafka.produce(topic, [registry.encode(registry.register(SCHEMA), {"id": 1})])
        source = start_source(
            topic,
            brokers=kafka.secure_brokers,
            properties=sasl(kafka, {"from-env": "BROKER_PASSWORD"}),
            env={"BROKER_PASSWORD": PASSWORD},
            format="avro",
            registry={"url": registry.url, "ca-file": str(kafka.certificate), **credentials},
        )
        status = source.caught_up()
    assert source.ids() == [1]
    assert "sasl.password" in source.server.log()
    assert PASSWORD not in source.server.log() + str(status)


@pytest.mark.slow
def test_failures_to_connect_name_their_cause(kafka, start_source):
    topic = kafka.create_topic()
    source = start_source(topic, brokers=kafka.secure_brokers, properties=sasl(kafka, "not-this-1"))
    error = source.until(lambda s: s["state"] == "retrying")["error"]
    assert "Authentication failed" in error
    assert "not-this-1" not in source.server.log() + error

    with Registry(kafka.identity) as registry:
        kafka.produce(topic, [registry.encode(registry.register(SCHEMA), {"id": 1})])
        source = start_source(topic, format="avro", registry={"url": registry.url})
        assert "certificate" in source.until(lambda s: s["state"] == "retrying")["error"]


def test_a_missing_topic_is_reported_and_awaited(kafka, start_source):
    present = kafka.create_topic()
    kafka.produce(present, [{"id": 1}])
    source = start_source(present, f"{present}-late")
    assert source.caught_up()["error"] == f"topic {present}-late does not exist"
    kafka.produce(kafka.create_topic(name=f"{present}-late"), [{"id": 2}])
    assert source.caught_up()["state"] == "running"
    assert source.ids() == [1, 2]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"upsert-mode": True}, "unknown setting 'upsert-mode'"),
        ({"properties": {"enable.auto.commit": True}}, "'enable.auto.commit' cannot be set"),
        ({"properties": {"topic.auto.offset.reset": "latest"}}, "cannot be set"),
        ({"properties": {"isolation.level": "read_uncommitted"}}, "cannot be set"),
        ({"properties": {"sasl.pasword": "hunter2"}}, "no property 'sasl.pasword'"),
        ({"properties": {"sasl.password": {"from-env": "UNSET_"}}}, "UNSET_, which is not set"),
        ({"format": "avro"}, "[kafka.registry] go together"),
        ({"format": "avro", "registry": {"url": "http://u:hunter2@127.0.0.1"}}, "no credentials"),
        ({"format": "debezium", "options": {"keys": "id"}}, "keys"),
        ({"format": "debezium", "options": {"table-name": "{table}"}}, "needs 'namespace'"),
        ({"namespace": "db"}, "takes the place of 'table'"),
        ({"topics": ["a.*"]}, "a pattern begins with ^"),
        ({"topics": ["^("]}, "regular expression"),
        ({"start": "yesterday"}, "'yesterday' is not earliest"),
        ({"name": "other", "group": "lakegate-s"}, "has the group of 's'"),
    ],
)
def test_a_wrong_setting_keeps_the_server_from_starting(kafka, tmp_path, settings, message):
    source = {"name": "s", "brokers": kafka.brokers, "topics": ["t"], "table": "db.t"}
    config = tmp_path / "lakegate.toml"
    config.write_text(to_toml([source, source | {"name": "other"} | settings]))
    server = Server(tmp_path, "--config", str(config))
    with pytest.raises(RuntimeError, match="did not start"), server:
        pass
    assert message in server.log() and "'other'" in server.log()
    assert "hunter2" not in server.log()
