"""serve, worker and demo"""

import gc
import os
import signal
import sys
import threading
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from app.cli.terminal import collect_rarely, open_shop, read_settings, run_job

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from app.settings import Settings

commands = typer.Typer()

Host = Annotated[str, typer.Option(help="The address to listen on; 0.0.0.0 for all.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
SHUTDOWN_SECONDS = 10
# A serving process that is silent for this long is replaced. Loading a large shop takes some of it.
UNRESPONSIVE_SECONDS = 60
# How long slow work in a thread may keep the event loop waiting at a time. Python's default is 5 ms.
THREAD_TURN_SECONDS = 0.001


@commands.command()
def serve(
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many processes answer requests.")] = 1,
    jobs: Annotated[bool, typer.Option(help="Whether to run a job worker beside them.")] = True,
) -> None:
    """Serve the API, and train in the background."""
    import uvicorn

    from app.api.protocol import SERVER_OPTIONS
    from app.jobs.supervisor import supervised_worker
    from app.shop.keys import ADMIN_KEY_FILE
    from app.shop.presence import announced

    settings = read_settings()
    log_config = _start_logging(settings)
    key_file = settings.data_dir.resolve() / ADMIN_KEY_FILE
    key = "$NEXTPICK_API_KEY" if settings.api_key else f"$(cat {key_file})"
    # uvicorn raises the signal again after its shutdown, and the worker must still be stopped.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # The announcement comes first, so that a wrong database or secret ends the command with its cause.
    with announced(settings, port), supervised_worker() if jobs else nullcontext():
        advice = f'Once it is ready, try: curl -H "Authorization: Bearer {key}" http://{host}:{port}/v1/stats'
        print(advice, flush=True)
        uvicorn.run(
            f"{__name__}:application",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_config=log_config,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
            timeout_worker_healthcheck=UNRESPONSIVE_SECONDS,
            **SERVER_OPTIONS,
        )


def application() -> ASGIApp:
    """What each serving process runs."""
    import multiprocessing

    from app.main import create_app

    if parent := multiprocessing.parent_process():
        collect_rarely()
        _start_logging(read_settings())

        def end_with_parent() -> None:
            """An orphan would keep the port from the next server."""
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=end_with_parent, name="parent", daemon=True).start()
    sys.setswitchinterval(THREAD_TURN_SECONDS)
    # A full collection would otherwise walk all that was loaded, and stop requests for 80 ms.
    return create_app(when_ready=gc.freeze)


@commands.command()
def worker(until_input_ends: Annotated[bool, typer.Option(hidden=True)] = False) -> None:
    """Run jobs (training, imports, upkeep) without serving."""
    from app.jobs.priority import LEARNING_NICENESS
    from app.jobs.rehearsal import rehearse_jobs
    from app.jobs.worker import Worker, parallel_map
    from app.shop.presence import announced
    from app.state.replica import Replica

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings = read_settings()
    _start_logging(settings)
    with (
        suppress(KeyboardInterrupt),
        nullcontext() if until_input_ends else announced(settings, None),
        parallel_map(settings) as parallel,
        (working := Worker(replica := Replica(settings), parallel, LEARNING_NICENESS)).working(),
    ):
        threading.Thread(target=rehearse_jobs, args=(replica, working), name="rehearsal", daemon=True).start()
        sys.stdin.read() if until_input_ends else signal.pause()
    # A kernel cannot be interrupted, and its job is already back in the queue.
    os._exit(0)


@commands.command()
def demo(
    folder: Annotated[Path, typer.Option(help="The demo's own data folder.")] = Path("demo-data"),
    events: Annotated[int, typer.Option(min=100)] = 200_000,
    customers: Annotated[int | None, typer.Option(min=1, help="By default one for 25 events.")] = None,
    items: Annotated[int, typer.Option(min=20)] = 1500,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    serving: Annotated[
        bool, typer.Option("--serve/--no-serve", help="Whether to serve it afterwards.")
    ] = True,
    host: Host = "127.0.0.1",
    port: Port = 8000,
) -> None:
    """Generate a made-up shop in a folder of its own, train on it and serve it."""
    import tempfile

    from app.files.generated_shop import write_shop
    from app.files.options import ImportOptions
    from app.records import DAY, now
    from app.shop import imports, jobs, models

    # Generated data must never reach the database of a real shop.
    os.environ.update(NEXTPICK_DATA_DIR=str(folder), NEXTPICK_DATABASE_URL="", NEXTPICK_MODEL_STORE="")
    with open_shop() as shop:
        if shop.state.item_count:
            print(f"{folder} already holds a shop, which is kept. Delete the folder to generate another.")
        else:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                sizes = {"events": events, "customers": customers or events // 25, "items": items}
                files = write_shop(Path(scratch), seed=seed, end=now() // DAY * DAY, **sizes)
                for kind in sorted(files, key=lambda kind: kind != "items"):
                    run_job(
                        shop,
                        imports.claim_file(shop, kind, files[kind], ImportOptions()),
                        f"Importing {kind}",
                    )
            jobs.compact_here_if_due(shop)
            run_job(shop, models.request_training(shop, "auto", claimed=True), "Training")
            print(
                f"Generated a made-up shop in {folder}. One of its customers is {shop.state.customers.ids[0]}."
            )
    if serving:
        serve(host, port)


def _start_logging(settings: Settings) -> dict[str, Any]:
    from app import logs
    from app.storage.database import passwords

    hidden = [secret.get_secret_value() for secret in (settings.api_key, settings.secret) if secret]
    return logs.configure(as_json=settings.log_format == "json", hidden=[*hidden, *passwords(settings)])
