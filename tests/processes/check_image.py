"""The container files, without a container engine. This installs packages, so only `make image-check` runs it."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests import shops
from tests.postgres import free_port, require
from tests.service import KEY, Client, eventually

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "p@ss/word", "NEXTPICK_API_KEY": KEY, "NEXTPICK_SECRET": "the-shared-secret"}
USER = "nobody" if os.geteuid() == 0 else None


def compose_config(variables):
    program = require(shutil.which("docker-compose"), "docker-compose")
    command = [program, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


class Image:
    """The Dockerfile's own commands, with its folders moved under `root` and its port to a free one."""

    def __init__(self, root):
        self.root, self.port = root, free_port()
        text = re.sub(r"(?m)^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text())
        _, self._build, self._final = (
            [line.split(" ", 1) for line in self.moved(stage).splitlines()[1:] if line]
            for stage in text.split("FROM ")
        )
        self.variables = dict(pair.split("=", 1) for pair in self.final("ENV").split())

    def moved(self, text):
        text = re.sub(r"/opt/conda|/source|/data\b", lambda found: f"{self.root}{found[0]}", text)
        return text.replace("8000", str(self.port)).replace("0.0.0.0", "127.0.0.1")

    def final(self, instruction):
        return dict(self._final)[instruction]

    def build(self):
        (source := self.root / "source").mkdir()
        allowed = re.findall(r"(?m)^!(.+)$", (ROOT / ".dockerignore").read_text())
        for instruction, rest in self._build:
            if instruction == "RUN":
                subprocess.run(rest, shell=True, check=True, cwd=source)
            for name in rest.split()[:-1] if instruction == "COPY" else ():
                assert name in allowed
                if (ROOT / name).is_dir():
                    shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    shutil.copy(ROOT / name, source)
        shutil.rmtree(source)
        (self.root / "data").mkdir()
        if USER:
            shutil.chown(self.root / "data", USER)

    def start(self, command, variables=None):
        options = {"cwd": self.final("WORKDIR"), "env": self.variables | (variables or {}), "user": USER}
        return subprocess.Popen(command, **options)

    def is_healthy(self):
        return self.start(json.loads(self.final("HEALTHCHECK").partition("CMD")[2])).wait() == 0

    @contextmanager
    def running(self, arguments, variables=None):
        process = self.start([*json.loads(self.final("ENTRYPOINT")), *map(self.moved, arguments)], variables)
        try:
            yield process
        finally:
            process.terminate()
            status = process.wait()
        assert status == 0

    def installed_files(self):
        return {path: path.lstat().st_mtime_ns for path in (self.root / "opt").rglob("*")}


@pytest.fixture(scope="module")
def image():
    require(shutil.which("micromamba"), "micromamba")
    with tempfile.TemporaryDirectory(prefix="nextpick-image-") as root:
        Path(root).chmod(0o755)
        image = Image(Path(root))
        image.build()
        yield image


def serves_a_trained_model(image, server, key=None):
    eventually(lambda: server.poll() is not None or image.is_healthy())
    with Client(image.port, key or (image.root / "data/admin.key").read_text().strip()) as client:
        shops.stock(client).train("liked", "popular")
        assert client.get("/console", follow_redirects=True).is_success
        return [item["source"] for item in client.read("recommendations", model="liked", n=3)["items"]] == [
            "liked"
        ] * 3


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_built_in_secret(missing):
    refusal = compose_config({name: value for name, value in SECRETS.items() if name != missing})
    assert refusal.returncode
    assert missing in refusal.stderr


def test_image_has_a_current_sqlite(image):
    check = "import sqlite3; assert sqlite3.sqlite_version_info >= (3, 51, 3)"
    assert image.start(["python", "-c", check]).wait() == 0


def test_image_serves_and_trains_and_writes_only_to_its_data_folder(image):
    before = image.installed_files()
    assert not image.is_healthy()
    with image.running(json.loads(image.final("CMD")), {"NEXTPICK_AUTO_TRAIN": "false"}) as server:
        assert serves_a_trained_model(image, server)
    assert image.installed_files() == before


def test_compose_services_serve_and_train_on_postgresql(image, cluster):
    services = json.loads(compose_config(SECRETS).stdout)["services"]
    own = {"NEXTPICK_DATABASE_URL": cluster.new_database(), "NEXTPICK_AUTO_TRAIN": "false"}
    with ExitStack() as stack:
        _, server = (
            stack.enter_context(image.running(services[name]["command"], services[name]["environment"] | own))
            for name in ("worker", "api")
        )
        assert serves_a_trained_model(image, server, KEY)
    assert services["api"]["read_only"] and services["worker"]["read_only"]
