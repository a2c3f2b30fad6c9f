from itertools import count

import pytest

from app.files.options import ImportOptions
from app.files.spool import spool_file
from tests.files.stored import BUILT_IN_TYPES


@pytest.fixture(scope="module")
def spool(tmp_path_factory):
    """Spools text or bytes as an upload with no file ending would be."""
    root, numbers = tmp_path_factory.mktemp("spools"), count()

    def run(content, kind="events", *, name="upload", max_bytes=10**8, types=BUILT_IN_TYPES, **options):
        folder = root / str(next(numbers))
        folder.mkdir()
        source = folder / "source"
        source.write_bytes(content.encode() if isinstance(content, str) else content)
        return spool_file(
            source,
            name=name,
            kind=kind,
            options=ImportOptions(**options),
            folder=folder,
            event_types=types,
            max_bytes=max_bytes,
            progress=lambda _: None,
        )

    return run
