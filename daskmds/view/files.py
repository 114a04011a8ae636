"""Save a view of a result, in the format that the file's name asks for."""

import io
from typing import Any

import xarray as xr

from daskmds.errors import InputError, redacted
from daskmds.store.objects import write_file


def save(result: xr.Dataset, profile: xr.Dataset | None, path: str, color: Any = None, view: str | None = None) -> None:
    ending = path.rpartition(".")[2].lower()
    if ending in ("html", "htm"):
        from daskmds.view.pages import explore

        explore(result, profile, color).save(path)
    elif ending == "csv":
        from daskmds.view.exports import as_csv

        write_file(path, as_csv(result).encode())
    elif ending in ("png", "svg", "pdf"):
        from matplotlib.figure import Figure

        from daskmds.view.pictures import draw

        content = io.BytesIO()  # drawn first, so that a failure leaves an earlier file whole
        draw(Figure(), result, color, view).savefig(content, format=ending, dpi=130)
        write_file(path, content.getvalue())
    else:
        raise InputError(f"{redacted(path)} must end in .html, .png, .svg, .pdf or .csv.")
