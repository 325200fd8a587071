"""Fills the pages' templates. Text stays text."""

from typing import Any

import jinja2

from priorwarp.sampling.convergence import FAILED


def filled(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("priorwarp.report", "")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["times"] = lambda numbers: " × ".join(f"{n:.4g}" for n in numbers)
    environment.filters["short"] = lambda number: "none" if number is None else f"{float(f'{number:.3g}'):,g}"
    environment.tests["failure"] = lambda text: text.startswith(FAILED)
    page = environment.get_template(f"{template}.html.jinja").render(**values)
    return page.encode(errors="backslashreplace").decode()  # A file's name need not be UTF-8.
