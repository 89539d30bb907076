"""Each snippet that the console offers runs as the page prints it."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from harness import jvm
from harness.browser import expect
from harness.duck import duckdb_connection
from harness.server import BUILD, clean_environment
from harness.trino import CURRENT, trino_server

TOKEN = "admin-token-for-the-snippets"
# It is nested, and has what shells and SQL would misread. Trino takes no "$" or capital in a name.
TABLE = """db.sub.it's "a" \\ b"""
NUMBER = 730_519
QUICK = ["PyIceberg", "DuckDB", "curl", "Command line"]
SLOW = ["Spark", "Trino", "Flink"]

# Resolves --packages from the jars that the harness has fetched.
IVY_SETTINGS = f"""<ivysettings>
  <settings defaultResolver="fetched"/>
  <resolvers>
    <ibiblio name="fetched" m2compatible="true" root="{(jvm.DOWNLOADS / "maven").as_uri()}"/>
  </resolvers>
</ivysettings>"""

FLINK_JOB = """
import java.util.Map;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.table.data.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.*;
import org.apache.iceberg.flink.sink.IcebergSink;

class Job {
  public static void main(String[] arguments) throws Exception {
    var environment = CountingJob.localEnvironment(0);
    var rows =
        environment.fromData(1L).map(n -> GenericRowData.of(n), TypeInformation.of(RowData.class));
    SNIPPET
    environment.execute();
    System.exit(0);
  }
}
"""


class Reader:
    """Someone on the Connect tab of a table that has one row."""

    def __init__(self, server, visit, folder, table):
        self.server, self.folder, self.table = server, folder, table
        server.post_rows(table, [{"id": NUMBER}], wait="visible")
        self.page = visit(server, f"#/tables/{quote(table, safe='')}/connect")
        if server.token:
            self.page.get_by_label("Token").fill(server.token)
            self.page.keyboard.press("Enter")

    def snippet(self, engine):
        self.page.get_by_role("radio", name=engine).check()
        return self.page.locator("pre").inner_text()

    def run(self, *command, **variables):
        variables |= {"LAKEGATE_TOKEN": self.server.token, "PATH": f"{BUILD}:{os.environ['PATH']}"}
        environment = clean_environment(variables | {"no_proxy": "127.0.0.1"})
        return subprocess.check_output(command, cwd=self.folder, env=environment, text=True)

    @contextmanager
    def changing_nothing(self):
        def state():
            # A load publishes staged rows, so those would show too.
            table = self.server.catalog().load_table(self.table)
            return table.metadata_location, self.server.cli("tables").stdout

        before = state()
        yield
        assert state() == before


@pytest.fixture
def connect(start_server, visit, tmp_path):
    def start(table=TABLE, token=TOKEN):
        (tmp_path / "token").write_text(token)
        guard = ["--admin-token-file", str(tmp_path / "token")] if token else []
        server = start_server("--maintenance", "off", *guard)
        server.token = token
        return Reader(server, visit, tmp_path, table)

    return start


@pytest.mark.parametrize("token", ["", TOKEN])
def test_the_quick_snippets_only_read(connect, token):
    reader = connect(f"{TABLE} $HOME", token)
    offered = reader.page.get_by_role("radiogroup", name="Engine").locator("label")
    expect(offered).to_have_count(len(QUICK + SLOW))
    assert sorted(offered.all_inner_texts()) == sorted(QUICK + SLOW)

    python, sql, curl, command = map(reader.snippet, QUICK)
    with reader.changing_nothing():
        assert f"id: [[{NUMBER}]]" in reader.run(sys.executable, "-c", python)
        rows = duckdb_connection().execute(sql.replace("YOUR_TOKEN", token)).fetchall()
        assert rows == [(NUMBER,)]
        assert reader.run("sh", "-c", curl).split() == [f'{{"id":{NUMBER}}}']
        assert reader.run("sh", "-c", command).split() == ["id", str(NUMBER)]


@pytest.mark.parametrize("token", ["", TOKEN])
def test_the_first_command_says_that_it_sends_a_row(connect, token):
    reader = connect("db.t", token)
    reader.server.cli("drop", "db.t")
    reader.page.goto(f"{reader.server.url}/#/tables")
    expect(reader.page.locator("main")).to_contain_text("send a row")
    reader.run("sh", "-c", reader.page.locator("pre").inner_text())
    assert reader.server.read("demo.events").to_pylist() == [{"id": 1, "message": "hello"}]


@pytest.mark.slow
def test_sparks_snippet_only_reads(connect, tmp_path):
    reader = connect()
    jvm.jars("spark")
    (tmp_path / "ivy.xml").write_text(IVY_SETTINGS)
    (tmp_path / "spark-defaults.conf").write_text(
        f"""spark.jars.ivySettings {tmp_path}/ivy.xml
        spark.jars.ivy {tmp_path}/ivy
        spark.ui.enabled false
        spark.driver.extraJavaOptions {" ".join(jvm.LEAN_FLAGS)} -Djava.io.tmpdir={tmp_path}"""
    )
    places = {"SPARK_CONF_DIR": str(tmp_path), "SPARK_LOCAL_IP": "127.0.0.1"}
    with reader.changing_nothing():
        assert str(NUMBER) in reader.run("sh", "-c", reader.snippet("Spark"), **places).splitlines()


@pytest.mark.slow
def test_trinos_snippet_only_reads(connect, tmp_path, monkeypatch):
    reader = connect()
    monkeypatch.setenv("LAKEGATE_TOKEN", TOKEN)
    properties = reader.snippet("Trino")
    with reader.changing_nothing(), trino_server(tmp_path, properties, CURRENT) as trino:
        assert trino.rows(re.search("# Then: (.*)", properties)[1]) == [(NUMBER,)]


@pytest.mark.slow
def test_flinks_snippet_says_that_it_adds_rows(connect, tmp_path):
    reader = connect()
    snippet = reader.snippet("Flink")
    assert snippet.startswith("// This adds your stream's rows")
    (tmp_path / "Job.java").write_text(FLINK_JOB.replace("SNIPPET", snippet))
    classpath = f"{tmp_path}{os.pathsep}{jvm.classpath('flink')}"
    jvm.run_checked(["javac", "-proc:none", "-cp", classpath, tmp_path / "Job.java"])
    reader.run("java", *jvm.LEAN_FLAGS, f"-Djava.io.tmpdir={tmp_path}", "-cp", classpath, "Job")
    assert sorted(reader.server.read(TABLE)["id"].to_pylist()) == [1, NUMBER]
