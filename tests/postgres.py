"""A throwaway PostgreSQL cluster, made with the installed binaries."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest


def require(found, what):
    """Skips a test for want of a program, except in CI, which must run everything."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, parent=None):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
        initdb = require(shutil.which("initdb") or next(iter(debian), None), "PostgreSQL")
        self._binaries = Path(initdb).resolve().parent
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self.folder = Path(tempfile.mkdtemp(prefix="nextpick-postgres-", dir=parent))
        if self._user:
            shutil.chown(self.folder, self._user)
        self.port = free_port()
        self._run(
            "initdb", "--username=nextpick", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
        )
        self.start()

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        options += " -c wal_recycle=off"  # As in docker-compose.yml.
        # Tests kill processes, not the machine, and a restart would spend 15 s syncing every test's database.
        options += " -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "-o", options, "--log", self.folder / "log")

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "--mode", mode)

    def new_database(self):
        name = f"shop_{secrets.token_hex(6)}"
        server = f"postgresql://nextpick@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def remove(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments, "-D", self.folder / "data"]
        subprocess.run(command, check=True, user=self._user, cwd=self.folder, stdout=subprocess.DEVNULL)
