"""Save a view of a result, in the format that the file's name asks for."""

import io
import re
from typing import Any

import xarray as xr

from daskmds.errors import InputError, redacted
from daskmds.storage import filesystem, write_file

_HEADERS = rb"^start,.*family,role,|^frame,item,partner,|^frame,reason,finding,"


def save(result: xr.Dataset, profile: xr.Dataset | None, path: str, color: Any = None, view: str | None = None) -> None:
    ending = path.rpartition(".")[2].lower()
    if ending in ("html", "htm"):
        from daskmds.view.pages import explore

        explore(result, profile, color).save(path)
    elif ending == "csv":
        from daskmds.view.tables import as_csv

        content, (fs, name) = as_csv(result).encode(), filesystem(path)
        if fs.isfile(name) and not re.search(_HEADERS, fs.cat_file(name, 0, 200)):
            raise InputError(f"{redacted(path)} exists and is no earlier export; it may be input. Name another file.")
        write_file(path, content)
    elif ending in ("png", "svg", "pdf"):
        from matplotlib.figure import Figure

        from daskmds.view.pictures import draw

        picture = io.BytesIO()  # drawn first, so that a failure leaves an earlier file whole
        draw(Figure(), result, color, view).savefig(picture, format=ending, dpi=130)
        write_file(path, picture.getvalue())
    else:
        raise InputError(f"{redacted(path)} must end in .html, .png, .svg, .pdf or .csv.")
