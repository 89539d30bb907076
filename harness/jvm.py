"""Java programs: each folder of test/jvm is a pom.xml that pins jars, and perhaps sources."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOWNLOADS = ROOT / ".dev"
PROJECTS = ROOT / "test" / "jvm"
# This folder is no project. Its classes are compiled into the projects that use them.
SHARED = PROJECTS / "shared"
DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
SYSTEM_TRUST_STORES = (Path("/etc/ssl/certs/java/cacerts"), Path("/etc/pki/java/cacerts"))

# For short runs: the optimising compiler and a parallel collector cost more than they give.
LEAN_FLAGS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData")


def prepared(folder: Path, inputs: Iterable[Path], make: Callable[[Path], None]) -> Path:
    """Returns a folder that make() has filled for the present content of the inputs."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    stamp = folder.with_name(folder.name + ".stamp")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with stamp.open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.read_text() != digest or not folder.exists():
            lock.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            lock.write(digest)
    return folder


def run_checked(command: Sequence[str | Path], env: dict[str, str] | None = None) -> str:
    """Returns what a command prints. If it fails, the error holds the end of its output."""
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    if done.returncode != 0:
        output = (done.stdout + done.stderr)[-8000:]
        raise RuntimeError(f"{command[0]} exited with {done.returncode}:\n{output}")
    return done.stdout


def debian_packages(name: str, packages: Sequence[str]) -> tuple[Path, str]:
    """Unpacks those of harness/<name>.py. Gives their root and their libraries' search path."""

    def unpack(folder: Path) -> None:
        folder.mkdir(parents=True)
        subprocess.run(["apt-get", "download", *packages], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            run_checked(["dpkg-deb", "--extract", package, folder])

    root = prepared(DOWNLOADS / "debian" / name, [Path(__file__).with_name(f"{name}.py")], unpack)
    return root, ":".join({str(path.parent) for path in root.rglob("lib*.so.*")})


def conda_environment(name: str) -> Path:
    """Installs env/<name>.yml on first use, and gives its prefix."""
    pins = ROOT / "env" / f"{name}.yml"

    def install(prefix: Path) -> None:
        conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])))
        run_checked(
            [conda, "env", "create", "--yes", "--quiet", "--prefix", prefix, "--file", pins],
            env={"CONDA_PKGS_DIRS": str(DOWNLOADS / "packages")},
        )

    return prepared(DOWNLOADS / name, [pins], install)


def _maven_options() -> str:
    """The JDK in .dev has its own certificates, but a company's mirror needs the system's."""
    trust = [f"-Djavax.net.ssl.trustStore={path}" for path in SYSTEM_TRUST_STORES if path.exists()]
    return " ".join([*LEAN_FLAGS, *trust[:1], os.environ.get("MAVEN_OPTS", "")])


def jars(project: str) -> list[Path]:
    """The jars of test/jvm/<project>/pom.xml, fetched on first use."""
    pom = PROJECTS / project / "pom.xml"

    def fetch(folder: Path) -> None:
        command: list[str | Path] = [
            *("mvn", "--batch-mode", "--quiet", "--file", str(pom)),
            f"-Dmaven.repo.local={DOWNLOADS / 'maven'}",
            f"{DEPENDENCY_PLUGIN}:build-classpath",
            f"-Dmdep.outputFile={folder / 'classpath'}",
        ]
        # Projects share the local repository, which is not safe for two Mavens at once.
        with (DOWNLOADS / "maven.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run_checked(command, env={"MAVEN_OPTS": _maven_options()})

    folder = prepared(DOWNLOADS / "jvm" / project / "jars", [pom], fetch)
    return [Path(jar) for jar in (folder / "classpath").read_text().strip().split(os.pathsep)]


def classpath(project: str) -> str:
    """The project's classes, compiled if they have changed, and its jars."""
    libraries = os.pathsep.join(map(str, jars(project)))
    sources = sorted((PROJECTS / project).glob("*.java"))

    def compile_into(folder: Path) -> None:
        flags = [f"-J{flag}" for flag in LEAN_FLAGS]
        flags += ["-proc:none", "-sourcepath", str(SHARED)]
        run_checked(["javac", *flags, "-cp", libraries, "-d", folder, *sources])

    inputs = [PROJECTS / project / "pom.xml", *sources, *sorted(SHARED.glob("*.java"))]
    classes = prepared(DOWNLOADS / "jvm" / project / "classes", inputs, compile_into)
    return f"{classes}{os.pathsep}{libraries}"


def java_command(
    project: str, main_class: str, *arguments: str, flags: Sequence[str] = LEAN_FLAGS
) -> list[str]:
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return ["java", *flags, quiet, "-cp", classpath(project), main_class, *arguments]
