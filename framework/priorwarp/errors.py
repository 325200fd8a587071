"""Errors that users can mend. The command line prints them without a traceback."""

from collections.abc import Iterable


class PriorwarpError(Exception):
    """Base of every error that names its cause and the remedy."""


class ExperimentError(PriorwarpError):
    """An experiment is malformed, or asks for a combination that cannot work."""


class InputError(PriorwarpError):
    """An image, a point set or a run folder cannot be used."""


class OutputError(PriorwarpError):
    """A result cannot be written where it was asked for."""


class PluginError(PriorwarpError):
    """A plugin is broken, or clashes with another."""


def nearest(name: object, valid: Iterable[str], cutoff: float = 0.0) -> str:
    """A sentence that suggests the valid name nearest to `name`, or nothing if none is within `cutoff`."""
    import difflib

    by_lower_case = {option.lower(): option for option in valid}
    matches = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=cutoff)
    return f" Did you mean '{by_lower_case[matches[0]]}'?" if matches and name != "" else ""


def expected_one_of(found: object, valid: Iterable[str]) -> str:
    options = sorted(valid)
    return f"expected one of {', '.join(options) or '(none installed)'}; found {found!r}.{nearest(found, options)}"
