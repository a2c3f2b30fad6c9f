"""The real service on a real port: in this process for most tests, or as `nextpick serve`."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx
import uvicorn

from app.algorithms.context import ThreadMap
from app.api.protocol import SERVER_OPTIONS
from app.jobs.worker import Worker
from app.main import create_app
from app.state.replica import Replica
from tests.postgres import free_port

KEY = "test-admin-key"
# Generous, because a cold start compiles kernels, perhaps beside other tests.
PATIENCE = 240
COMMAND = [sys.executable, "-m", "app.cli"]


def eventually(check, seconds=PATIENCE):
    """The check's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Client(httpx.Client):
    """An admin's client. `send_ok` and the verbs named after it return the JSON of a successful answer."""

    def __init__(self, port, key=KEY):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=PATIENCE, verify=False)
        self.port = port

    def send_ok(self, method, path, body=None, /, **params):
        response = self.request(method, f"/v1/{path}", json=body, params=params or None)
        assert response.is_success, response.text
        return response.json()

    def read(self, path, /, **params):
        return self.send_ok("GET", path, **params)

    def write(self, path, body=None, /):
        return self.send_ok("POST", path, body)

    def buy(self, user_id, *item_ids, **fields):
        events = [
            {"user_id": user_id, "item_id": item_id, "type": "purchase"} | fields for item_id in item_ids
        ]
        return self.write("events", events)

    def listed(self, path="recommendations", /, **params):
        return [item["item_id"] for item in self.read(path, **params)["items"]]

    def finished(self, job):
        path = f"jobs/{job['job_id']}"
        return eventually(lambda: (now := self.read(path))["status"] not in {"queued", "running"} and now)

    def train(self, name="auto", algorithm=None, **params):
        job = self.finished(self.write(f"models/{name}/train", {"algorithm": algorithm, "params": params}))
        assert job["status"] == "succeeded", job["error"]
        return job["result"]

    def upload(self, kind, content, **params):
        response = self.post("/v1/imports", params={"kind": kind, **params}, content=content)
        assert response.status_code == 202, response.text
        return self.finished(response.json())


@contextmanager
def working(settings):
    with closing(Replica(settings)) as replica:
        with (worker := Worker(replica, ThreadMap(2))).working():
            yield
        # The real worker ends its process instead. Here a job must unwind before its files are closed.
        eventually(lambda: not worker.is_busy)


@contextmanager
def running(settings, *, worker=True):
    """Serves from a thread of this process, which shares its compiled kernels between tests."""
    server = uvicorn.Server(uvicorn.Config(create_app(settings), log_config=None, **SERVER_OPTIONS))
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        eventually(lambda: server.started or not thread.is_alive())
        assert server.started
        if worker:
            stack.enter_context(working(settings))
        yield stack.enter_context(Client(port))


def environment(settings):
    """This process's variables, with the settings as a user would give them."""
    given = {name: getattr(settings, name) for name in settings.model_fields_set}
    plain = {
        name: getattr(value, "get_secret_value", value.__str__)()
        for name, value in given.items()
        if value is not None
    }
    return os.environ | {f"NEXTPICK_{name.upper()}": value for name, value in plain.items()}


def nextpick(settings, *arguments, timeout=PATIENCE):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=environment(settings),
        capture_output=True,
        text=True,
        timeout=timeout,
    )


class Process:
    """`nextpick serve` in a process group of its own, with its output in `log`."""

    def __init__(self, settings, *arguments, command=(*COMMAND, "serve")):
        self.port = free_port()
        settings.data_dir.mkdir(parents=True, exist_ok=True)
        self.log = settings.data_dir.parent / f"serve-{self.port}.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*command, "--port", str(self.port), *arguments],
                env=environment(settings),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.client = Client(self.port)

    def __enter__(self):
        try:
            eventually(self._is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()

    def kill(self):
        """kill -9 of the server and its worker."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.client.get("/readyz").is_success
