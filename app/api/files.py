"""/v1/imports and /v1/exports"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated, Any

import anyio
from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import Field, create_model
from starlette.requests import ClientDisconnect

from app.api import routing
from app.api.lists import ListQuery
from app.api.routing import CurrentShop, InQuery, needs
from app.errors import InvalidInputError
from app.files.options import ExportFormat, ExportKind, ImportOptions
from app.records import Id, RecordKind
from app.serving.filters import Strict
from app.serving.options import RecommendationRequest
from app.shop import exports, imports, jobs
from app.shop.jobs import JobReport

router = routing.router("Files")

MEDIA_TYPES = {
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "json": "application/json",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_FILE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


class ImportQuery(ImportOptions):
    kind: RecordKind
    name: Id = Field("upload", description="The file's name, for messages and for its ending.")
    columns: Annotated[tuple[str, ...], Field(alias="column", description="Repeatable: FIELD=COLUMN.")] = ()  # type: ignore[assignment]
    dry_run: bool = Field(
        False, description="Answers 200 with how the file would be read, and stores nothing."
    )

    def options(self) -> ImportOptions:
        given = self.model_dump(include=set(ImportOptions.model_fields))
        return ImportOptions.model_validate(given | {"columns": imports.column_choices(self.columns)})


# A list's options as a URL spells them, without those that are about one customer or one page.
_LIST_OPTIONS: dict[str, Any] = {
    name: (option.annotation, option)
    for name, option in ListQuery.model_fields.items()
    if name not in ("user_id", "cursor", "explain")
}
_ListsQuery: Any = create_model("ListsQuery", __base__=Strict, **_LIST_OPTIONS)


class ExportQuery(_ListsQuery):
    kind: ExportKind
    format: ExportFormat = "csv"

    def options(self, given: Iterable[str]) -> RecommendationRequest:
        """Only what the URL names, so that no default overrides a scenario."""
        return RecommendationRequest(**{name: getattr(self, name) for name in _LIST_OPTIONS.keys() & given})


@router.post(
    "/imports",
    status_code=202,
    response_model=JobReport,
    responses={200: {"description": "A dry run's preview", "model": dict[str, Any]}},
    openapi_extra=needs("admin", requestBody=_FILE_BODY),
)
def import_file(shop: CurrentShop, request: Request, query: InQuery[ImportQuery]) -> Any:
    """Takes the file as the body. A bad row fails the job with nothing stored; importing twice adds nothing."""
    options, limit = query.options(), shop.settings.max_upload_bytes
    if int(request.headers.get("content-length", 0)) > limit:
        raise imports.upload_too_large(limit)
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InvalidInputError("Send the file itself as the body, not a form: curl --data-binary @FILE.")
    upload = imports.store_upload(shop, body_chunks(request))
    if not query.dry_run:
        return jobs.report(imports.request_import(shop, query.kind, upload, query.name, options))
    try:
        return JSONResponse(
            imports.preview(shop, query.kind, imports.upload_path(shop, upload), query.name, options)
        )
    finally:
        imports.discard_upload(shop, upload)


@router.get(
    "/exports",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}},
)
def export_file(shop: CurrentShop, request: Request, query: InQuery[ExportQuery]) -> Response:
    """Streams a file that imports again unchanged, or every customer's recommendations, with a list's options."""
    chunks = exports.export(shop, query.kind, query.format, query.options(request.query_params))
    # Taken now, while a failure can still be answered with its status.
    first = next(chunks, b"")
    attachment = {"Content-Disposition": f'attachment; filename="{query.kind}.{query.format}"'}
    return StreamingResponse(chain([first], chunks), headers=attachment, media_type=MEDIA_TYPES[query.format])


def body_chunks(request: Request) -> Iterator[bytes]:
    """The body as it arrives, for a route that runs in a thread."""
    stream = request.stream()

    async def next_chunk() -> bytes | None:
        return await anext(stream, None)

    try:
        while (chunk := anyio.from_thread.run(next_chunk)) is not None:
            yield chunk
    except ClientDisconnect:
        raise InvalidInputError("The upload broke off before its end. Nothing was stored.") from None
