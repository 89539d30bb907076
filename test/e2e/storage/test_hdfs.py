"""WebHDFS against Hadoop's minicluster."""

import getpass
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import unquote, urlsplit

import pytest

from harness.hdfs import NAME_SERVICE, USER, hdfs_cluster
from harness.maintenance import run
from harness.reading import scan
from harness.remote_storage import run_contract, write_config
from harness.server import ndjson
from harness.spark import rows, spark_session
from harness.storage_proxy import Response, StorageProxy
from harness.waiting import wait_until

pytestmark = pytest.mark.slow

TABLE = "db.t"


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    with hdfs_cluster(tmp_path_factory.mktemp("hdfs")) as cluster:
        yield cluster


@pytest.fixture
def root():
    return f"hdfs://{NAME_SERVICE}/{uuid.uuid4()}"


@pytest.fixture
def name_nodes(hdfs):
    """A proxy for each."""
    with ExitStack() as stack:
        yield [stack.enter_context(StorageProxy(port)) for port in hdfs.http_ports]


@pytest.fixture
def start_on_hdfs(start_server, root, tmp_path):
    def start(urls, env=None, **settings):
        sections = {"hdfs": settings or {"user": USER}, "hdfs.endpoints": {NAME_SERVICE: urls}}
        config = write_config(tmp_path / "lakegate.toml", sections)
        return start_server("--warehouse", root, "--config", config, env=env)

    return start


def sections(urls, **settings):
    return {"hdfs": {"endpoints": {NAME_SERVICE: urls}, **settings}}


def ids_of(server):
    return sorted(scan(server, TABLE)["id"].to_pylist())


def counters(server):
    return server.call("GET", "/api/v1/storage")["hdfs"]


def temporary_files(hdfs, root):
    return [uri for uri in hdfs.files(root) if uri.endswith(".tmp")]


def test_hdfs_keeps_the_contract(hdfs, root):
    # The standby comes first.
    run_contract(root, sections(hdfs.urls[::-1], user=USER))


@pytest.mark.parametrize("silently", [False, True])
def test_the_contract_holds_under_throttling_and_lost_replies(root, name_nodes, silently):
    for proxy in name_nodes:
        proxy.drop_silently = silently
        proxy.slow_down_share, proxy.drop_share = 0.1, 0.05
        proxy.drop_next.update(create=1, rename=3, delete=1)
    run_contract(root, sections([proxy.url for proxy in name_nodes], user=USER))
    assert not +name_nodes[0].drop_next


def test_a_file_whose_lease_is_held_is_written_under_another_name(
    hdfs, root, name_nodes, start_on_hdfs
):
    created = []

    def hold_the_first(request):
        if request.kind == "create":
            created.append(unquote(urlsplit(request.target).path).removeprefix("/webhdfs/v1"))
            if len(created) == 1:
                hdfs.command(f"hold-lease {created[0]}")

    name_nodes[0].before = hold_the_first
    server = start_on_hdfs([name_nodes[0].url])
    server.post_rows(TABLE, [{"id": 1}], wait="visible")
    assert ids_of(server) == [1]
    assert counters(server)["retries"] == 1
    assert len(set(created)) == len(created) and all(path.endswith(".tmp") for path in created)
    # Paimon's Java reader would take snapshot-1.tmp for a snapshot.
    assert all(path.rsplit("/", 1)[1].startswith("upload-") for path in created)
    wait_until(lambda: temporary_files(hdfs, root) == [])
    assert name_nodes[0].counts["liststatus_batch"] == 0


def test_safe_mode_holds_writes_back_until_it_ends_or_time_is_up(hdfs, start_on_hdfs):
    hasty = start_on_hdfs(hdfs.urls, **{"user": USER, "retry-timeout": "1s"})
    server = start_on_hdfs(hdfs.urls)
    server.post_rows(TABLE, [{"id": 1}], wait="visible")
    with ThreadPoolExecutor(1) as pool:
        hdfs.command("safe-mode ENTER")
        try:
            waiting = pool.submit(server.post_rows, TABLE, [{"id": 2}], wait="visible")
            refused = hasty.post(TABLE, ndjson([{"id": 3}]))
            assert (refused.status, "safe mode" in refused.message) == (503, True), refused.message
            wait_until(lambda: counters(server)["retries"] > 1)
            assert not waiting.done()
        finally:
            hdfs.command("safe-mode LEAVE")
        waiting.result()
    assert ids_of(server) == [1, 2]


def test_files_get_the_clusters_umask_or_the_one_that_is_set(hdfs, root, name_nodes, start_on_hdfs):
    def modes_from(server):
        server.post_rows(TABLE, [{"id": 1}], wait="visible")
        return set(hdfs.modes(server.describe(TABLE)["location"]).values())

    assert modes_from(start_on_hdfs(hdfs.urls)) == {"640"}
    proxy = name_nodes[0]
    proxy.before = lambda request: Response(403) if request.target.startswith("/conf") else None
    refused = start_on_hdfs([proxy.url]).post(TABLE, ndjson([{"id": 1}]))
    assert (refused.status, "set umask" in refused.message) == (503, True), refused.message
    assert modes_from(start_on_hdfs([proxy.url], user=USER, umask="077")) == {"600"}


def test_an_observer_is_not_believed_that_a_file_is_missing(hdfs, start_on_hdfs):
    hdfs.command("other-observes")
    try:
        server = start_on_hdfs(hdfs.urls[::-1])
        server.post_rows(TABLE, [{"id": 1}], wait="visible")
        # It then asks the Observer first again, which reads the log only once a minute.
        server.restart()
        assert ids_of(server) == [1]
    finally:
        hdfs.command("other-stands-by")


def test_a_wrong_endpoint_is_not_taken_for_a_missing_file(root, name_nodes):
    name_nodes[0].before = lambda request: Response(404, b"<html>Not found</html>")
    with pytest.raises(RuntimeError, match="cannot list .* HTTP 404"):
        run_contract(root, sections(name_nodes[0].url), "Discards*")


def test_spark_shares_a_table_by_its_hdfs_paths(hdfs, root, start_on_hdfs):
    # As Spark's user, to be able to delete its files.
    server = start_on_hdfs(hdfs.urls, user=getpass.getuser())
    server.post_rows(TABLE, [{"id": 1}], wait="visible")
    server.cli("set", TABLE, "lakegate.files.delete-after=0s")
    server.post_rows(TABLE, [{"id": 2}])
    with spark_session(server.url) as spark:
        for name, value in hdfs.hadoop_settings().items():
            spark.conf.set(name, value)
        assert rows(spark, f"SELECT id FROM {TABLE} ORDER BY id") == [(1,), (2,)]
        spark.sql(f"INSERT INTO {TABLE} VALUES (3)")
        assert ids_of(server) == [1, 2, 3]

        run(server, TABLE, "compact")
        run(server, TABLE, "expire-snapshots", older_than="0s", retain_last=1)
        [(compacted,)] = rows(spark, f"SELECT file_path FROM {TABLE}.files")
        wait_until(lambda: {u for u in hdfs.files(root) if u.endswith(".parquet")} == {compacted})
        assert rows(spark, f"SELECT sum(id) FROM {TABLE}") == [(6,)]
    server.cli("verify", TABLE)
    server.call("DELETE", "/v1/namespaces/db/tables/t?purgeRequested=true&now=true")
    wait_until(lambda: all("/_lakegate/" in uri for uri in hdfs.files(root)))


def test_ingestion_outlives_a_failover_and_the_loss_of_a_name_node(start_on_hdfs, tmp_path):
    with hdfs_cluster(tmp_path / "hdfs") as hdfs, ThreadPoolExecutor(2) as pool:
        server = start_on_hdfs(hdfs.urls)
        server.post_rows(TABLE, [{"id": 0}], wait="visible")
        for number, fault in enumerate(["stand-by", "stop-active"], start=1):
            hdfs.command(fault)
            before = counters(server)["retries"]
            writing = pool.submit(server.post_rows, TABLE, [{"id": number}], wait="visible")
            reading = pool.submit(ids_of, server)
            wait_until(lambda before=before: counters(server)["retries"] > before)
            hdfs.command("activate-other")
            writing.result()
            assert reading.result()[:number] == list(range(number))
        assert ids_of(server) == [0, 1, 2]


def test_kerberos_admits_only_those_with_a_ticket(root, start_on_hdfs, tmp_path):
    with hdfs_cluster(tmp_path / "hdfs", kerberos=True) as hdfs:
        env = hdfs.kerberos_environment()
        keyless = env | {"KRB5_CLIENT_KTNAME": str(tmp_path / "missing")}
        for server in [
            start_on_hdfs(hdfs.urls, env),
            start_on_hdfs(hdfs.urls, keyless, authentication="kerberos"),
        ]:
            reply = server.post(TABLE, ndjson([{"id": 1}]))
            assert (reply.status, "Kerberos ticket" in reply.message) == (503, True), reply.message

        run_contract(root, sections(hdfs.urls, authentication="kerberos"), env=env)
        server = start_on_hdfs(hdfs.urls, env, authentication="kerberos")
        server.post_rows(TABLE, [{"id": 1}], wait="visible")
        assert ids_of(server) == [1]
        assert "delegation" not in server.log()
