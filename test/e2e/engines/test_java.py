"""Runs the JUnit tests of test/jvm/core: Iceberg's compatibility kit, and stale commits."""

import subprocess
from xml.etree import ElementTree

import lake
import pytest

from harness import jvm
from harness.server import Server

QUICK_CLASSES = [
    "TableKitTest",
    "ViewKitTest",
    "AwkwardNamesTest",
    "StaleAppendTest",
    "StaleRewriteTest",
    "StreamingWriterTest",
]


def run_junit(server, folder, classes):
    """Returns the <testcase> elements of the report."""
    flags = [*jvm.LEAN_FLAGS, f"-Dlakegate.url={server.url}", f"-Djava.io.tmpdir={folder}"]
    command = jvm.java_command(
        "core",
        "org.junit.platform.console.ConsoleLauncher",
        *("execute", "--details=none", f"--reports-dir={folder}"),
        *(f"--select-class={name}" for name in classes),
        flags=flags,
    )
    subprocess.run(command, stdout=subprocess.DEVNULL)
    return ElementTree.parse(folder / "TEST-junit-jupiter.xml").findall("testcase")


def assert_passed(cases):
    problems = [
        f"{case.get('name')}: {problem.text[:1200]}"
        for case in cases
        for problem in [*case.findall("failure"), *case.findall("error")]
    ]
    if problems:
        pytest.fail("\n\n".join(problems), pytrace=False)
    assert any(case.find("skipped") is None for case in cases)


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    """One JVM runs every class, since starting it is most of the cost."""
    scratch = tmp_path_factory.mktemp("junit")
    with Server(tmp_path_factory.mktemp("server"), "--allow-location", str(scratch)) as server:
        yield server, run_junit(server, scratch, QUICK_CLASSES)


@pytest.mark.parametrize("name", QUICK_CLASSES)
def test_class_passes(quick_run, name):
    _, cases = quick_run
    assert_passed([case for case in cases if case.get("classname") == name])


def test_every_exclusion_is_documented(quick_run):
    _, cases = quick_run
    manual = (jvm.ROOT / "docs" / "reference" / "engines.md").read_text()

    skipped = [case.get("name").split("(")[0] for case in cases if case.find("skipped") is not None]

    assert [name for name in skipped if f"`{name}`" not in manual] == []


def test_tables_that_java_left_are_sound(quick_run):
    server, _ = quick_run
    tables = server.catalog().list_tables("db")

    assert len(tables) > 30
    for _, name in tables:
        for branch in lake.metadata(server, name)["refs"]:
            assert lake.history(server, name, branch)


@pytest.mark.slow
def test_32_clients_append_100_times_each(server, tmp_path):
    assert_passed(run_junit(server, tmp_path, ["ManyClientsTest"]))
