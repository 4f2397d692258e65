"""Pages that hold all that they need, and make no request."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import msgspec

from runspan._read.page.data import View, data_of, switches_by_span
from runspan._read.traces.trace import Trace

__all__ = ["View", "of_runs", "render", "switches_by_span"]

_SCRIPTS = ("text", "address", "figures", "trace", "search", "details", "waterfall", "list", "main")


def of_runs(traces: Sequence[Trace], view: View, title: str) -> str:
    """The HTML of the page that lists and shows these traces."""
    data = msgspec.json.encode(data_of(traces, view)).decode().replace("<", "\\u003c")
    return render("runs", _SCRIPTS, title=title, data=data)


def render(name: str, scripts: Sequence[str], **values: Any) -> str:
    """Fills in the template `name`, with its own style and the one that pages share."""
    style = _read("page.css") + _read(f"{name}.css")
    script = '"use strict";\n' + "".join(_read(f"{each}.js") for each in scripts)
    templates = jinja2.Environment(autoescape=True, loader=jinja2.FunctionLoader(_read))
    return templates.get_template(f"{name}.html").render(
        style=style, script=script, style_hash=_hash(style), script_hash=_hash(script), **values
    )


def _read(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    """The hash by which the page's content security policy allows its own script or style."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
