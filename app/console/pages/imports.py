"""Importing a file: upload it, see and correct how it is read, and start the job."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from starlette.responses import JSONResponse, Response

from app.api.files import body_chunks
from app.console import forms
from app.console.rendering import link, words
from app.console.visit import Pages, Visit, attempt, go_to
from app.errors import NotFoundError
from app.files.names import USUAL_COLUMNS
from app.files.options import ImportOptions
from app.records import Id, RecordKind
from app.shop import imports, jobs

pages = Pages()

OPTIONS = forms.fields_of(ImportOptions.model_json_schema(), without=["columns"])
# Stands for no column; a header is never padded.
UNREAD = " "
# The readers' cures name the command's flags.
_CONTROLS = {"month-first": "“Day first: no”", "decimal-point": "“Decimal comma: no”"}


class File(BaseModel):
    kind: RecordKind
    name: Id


@pages.get("/import")
def choose_file(visit: Visit) -> Response:
    earlier, _ = jobs.listing(visit.shop, jobs.JobPage(kind="import", **visit.paging(8)))
    too_large = imports.upload_too_large(visit.shop.settings.max_upload_bytes).detail
    return visit.page("import.html", earlier=earlier, too_large=too_large)


@pages.post("/import/upload", is_form=False)
def upload_file(visit: Visit) -> Response:
    shop, file = visit.shop, File.model_validate(dict(visit.given))
    if int(visit.request.headers.get("content-length", 0)) > shop.settings.max_upload_bytes:
        raise imports.upload_too_large(shop.settings.max_upload_bytes)
    upload = imports.store_upload(shop, body_chunks(visit.request))
    # Signed, because the name becomes a path in the model store.
    ticket = f"{upload}.{shop.secret.sign('console upload', upload)}"
    return JSONResponse({"next": link("/import/check", ticket=ticket, kind=file.kind, name=file.name)})


@pages.get("/import/check")
def check_file(visit: Visit) -> Response:
    _uploaded(visit)
    return visit.page("import_check.html", file=File.model_validate(dict(visit.given)), options=OPTIONS)


@pages.post("/import/reading")
def show_reading(visit: Visit) -> Response:
    (_, path), file = _uploaded(visit), File.model_validate(dict(visit.given))

    def read(how: Any) -> dict[str, Any]:
        return {"found": how(visit.shop, file.kind, path, file.name, _options(visit, file))}

    reading = attempt(read, imports.preview)
    preview = reading.get("found")
    return visit.page(
        "import_reading.html",
        file=file,
        preview=preview,
        error=reading["error"] and _with_controls(reading["error"]),
        headers=preview["headers"] if preview else attempt(read, imports.headers).get("found", []),
        fields=USUAL_COLUMNS[file.kind],
        unread=UNREAD,
    )


@pages.post("/import/start")
def start_import(visit: Visit) -> Response:
    (upload, _), file = _uploaded(visit), File.model_validate(dict(visit.given))
    job = imports.request_import(visit.shop, file.kind, upload, file.name, _options(visit, file))
    return go_to("/job", id=job.job_id)


@pages.post("/import/discard")
def discard_file(visit: Visit) -> Response:
    imports.discard_upload(visit.shop, _uploaded(visit)[0])
    return go_to("/import")


def _uploaded(visit: Visit) -> tuple[str, Path]:
    upload, _, signature = visit.text("ticket").rpartition(".")
    is_ours = visit.shop.secret.verifies("console upload", upload, signature)
    if not (is_ours and (path := imports.upload_path(visit.shop, upload)).exists()):
        raise NotFoundError("This file was already imported or cleared away. Choose it again under Import.")
    return upload, path


def _options(visit: Visit, file: File) -> ImportOptions:
    chosen = {field: visit.text(f"column.{field}") for field in USUAL_COLUMNS[file.kind]}
    columns = {field: "" if header == UNREAD else header for field, header in chosen.items() if header}
    return ImportOptions(columns=columns, **visit.values(OPTIONS))


def _with_controls(cure: str) -> str:
    def control(flag: re.Match[str]) -> str:
        if flag["field"]:
            return f"a column for {flag['field']}" if flag["column"] else f"“Not read” for {flag['field']}"
        return _CONTROLS.get(flag["name"]) or f"“{words(flag['name'].replace('-', ' '))}”"

    cure = re.sub(
        r"\b([Pp])ass (?=(the right )?--)", lambda verb: "Choose " if verb[1] == "P" else "choose ", cure
    )
    return re.sub(r"(?<= )--(?:column (?P<field>\w+)=(?P<column>\w*)|(?P<name>[a-z-]+))", control, cure)
