import shutil

import numpy as np
import pytest

from app.storage.artefacts import Artefacts, UnreadableError


def test_an_artefact_copied_from_another_database_is_refused(settings):
    ours, theirs = Artefacts(settings, "ours"), Artefacts(settings, "theirs")
    name = theirs.save("model", {"kind": "test"}, {"numbers": np.arange(3)})
    assert theirs.load(name)[1]["numbers"].tolist() == [0, 1, 2]
    shutil.copytree(theirs.folder(name), settings.data_dir / "store" / "ours" / name)
    with pytest.raises(UnreadableError, match="another release or database"):
        ours.load(name)
