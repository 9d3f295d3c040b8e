"""Every scorer by name. Each is imported only when it is asked for."""

from pkgutil import resolve_name

from conceptdet.errors import InputError, nearest
from conceptdet.scorers.contract import Scorer

SCORERS = {
    "perceptron": "perceptron:Perceptrons",
    "pknn": "pknn:Pknn",
    "rwr": "walk:RandomWalk",
    "ridge": "ridge:KernelRidge",
}


def scorer_class(name: str) -> type[Scorer]:
    if name not in SCORERS:
        raise InputError(
            f'there is no scorer "{name}"{nearest(name, SCORERS)}; '
            f"the scorers are: {', '.join(SCORERS)}"
        )
    return resolve_name(f"conceptdet.scorers.{SCORERS[name]}")
