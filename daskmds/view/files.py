"""Save a view of a result, in the format that the file's name asks for."""

import io
import os
from typing import Any

import xarray as xr

from daskmds.errors import InputError, redacted
from daskmds.store.objects import filesystem

_PICTURES = ("png", "svg", "pdf")


def save(result: xr.Dataset, path: str | os.PathLike[str], color: Any = None, view: str | None = None) -> None:
    fs, name = filesystem(os.fspath(path))
    ending = name.rpartition(".")[2].lower()
    if ending not in _PICTURES:
        raise InputError(f"{redacted(path)} must end in .png, .svg or .pdf.")
    from matplotlib.figure import Figure

    from daskmds.view.pictures import draw

    content = io.BytesIO()  # drawn first, so that a failure leaves an earlier file whole
    draw(Figure(), result, color, view).savefig(content, format=ending, dpi=130)
    fs.pipe_file(name, content.getvalue())
