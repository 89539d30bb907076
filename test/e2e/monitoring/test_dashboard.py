"""The dashboard and the rules, against Prometheus scraping a server with S3, Kafka and a mirror."""

import json
import math
import re
from contextlib import ExitStack

import pytest

from harness import maintenance
from harness.kafka import Kafka, to_toml, wait_for_source
from harness.load import run_producers
from harness.monitoring import DEPLOY, alert_rules, prometheus
from harness.postgres import Postgres
from harness.remote_storage import write_config
from harness.replication import add_source
from harness.s3 import minio_server
from harness.server import ROOT
from harness.storage_proxy import StorageProxy
from harness.waiting import wait_until

VARIABLES = {"$job": "lakegate", "$table": ".*", "$__rate_interval": "1m"}


def dashboard_queries():
    dashboard = json.loads((DEPLOY / "dashboard.json").read_text())
    queries = [t["expr"] for panel in dashboard["panels"] for t in panel.get("targets", [])]
    for variable in dashboard["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            queries.append(f'count by ({found[2]}) ({found[1]} and {{{found[2]}!=""}})')
    return [re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query) for query in queries]


@pytest.mark.slow
def test_every_query_returns_data(start_server, tmp_path):
    with ExitStack() as stack:
        s3 = stack.enter_context(minio_server(tmp_path / "minio"))
        proxy = stack.enter_context(StorageProxy(s3.port))
        (tmp_path / "kafka").mkdir()
        kafka = stack.enter_context(Kafka(tmp_path / "kafka"))
        topic = kafka.create_topic()
        config = tmp_path / "lakegate.toml"
        write_config(config, {"s3": s3.settings(endpoint=proxy.url)})
        source = {"name": "clicks", "brokers": kafka.brokers, "topics": [topic], "table": "db.k"}
        config.write_text(config.read_text() + to_toml([source]))
        bucket = s3.new_bucket()
        server = start_server("--config", str(config), "--warehouse", bucket)

        pg = stack.enter_context(Postgres(tmp_path / "pg", {"wal_level": "logical"}))
        add_source(server, pg.url)
        kafka.produce(topic, [{"id": 1}])
        wait_for_source(server, "clicks", lambda now: now["rows"] == 1)
        server.cli("sources", "pause", "clicks")
        kafka.produce(topic, [{"id": n} for n in range(7)])
        server.cli("create", "db.mirrored", "id long", "--property=lakegate.mirrors=delta")
        for table in ["db.mirrored", "db.broken", "db.broken"]:
            server.post_rows(table, [{"id": 1}], wait="visible")
        s3.request("DELETE", min(s3.objects(server.describe("db.broken")["location"] + "/base")))
        for _ in range(3):
            maintenance.request(server, "db.broken", "compact", wait="true")

        query = stack.enter_context(prometheus(tmp_path / "prometheus", server))
        proxy.slow_down_share = 0.1
        run_producers(server, "db.load", producers=8, duration="4s")
        server.post_rows("db.load", [{"id": 1}], wait="visible")

        def values(expression):
            return [float(series["value"][1]) for series in query(expression)]

        wait_until(lambda: values("lakegate_kafka_lag_records") == [7])
        wait_until(lambda: values("lakegate_mirror_lag_seconds") == [0])
        measures = [re.sub(r" (>|==) \S+$", "", rule["expr"]) for rule in alert_rules()]
        queries = dashboard_queries() + measures
        assert len(queries) > 40

        def without_data():
            return [q for q in queries if all(map(math.isnan, values(q)))]

        wait_until(lambda: not without_data(), without_data)
        wait_until(lambda: values("lakegate_storage_throttles_total") == [proxy.slowed_down])
        assert proxy.slowed_down > 0
        (alert,) = query('ALERTS{alertstate="firing"}')
        assert (alert["metric"]["alertname"], alert["metric"]["table"]) == (
            "LakegateMaintenanceFailing",
            "db.broken",
        )

        manual = (ROOT / "docs" / "reference" / "monitoring.md").read_text()
        served = re.findall(r"^# TYPE (\w+)", server.request("GET", "/metrics").body.decode(), re.M)
        assert [name for name in served if f"`{name}`" not in manual] == []
