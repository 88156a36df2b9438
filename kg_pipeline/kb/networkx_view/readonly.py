"""Dicts that reject writes, which a view would otherwise lose silently."""

from typing import Any, NoReturn, Self

import networkx as nx

from embeddings.utils.errors import InputError


class ReadOnlyError(InputError, nx.NetworkXError):
    """A write to the view. It is a `NetworkXError`, as for NetworkX's frozen graphs."""


def reject_write(*args: object, **kwargs: object) -> NoReturn:
    """Stand in for any mutating method.

    Args:
        args: Ignored.
        kwargs: Ignored.

    Raises:
        ReadOnlyError: Always.
    """
    raise ReadOnlyError(
        "kb.graph is a read-only view of the knowledge base. "
        "Modify a copy: kb.graph.copy(), or kb.graph.subgraph(nodes).copy() for a part."
    )


class ReadOnlyDict(dict[str, Any]):
    """A subclass of `dict`, so that JSON and NetworkX's writers accept it. Its copies are plain, mutable dicts."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = popitem = setdefault = update = reject_write

    def pop(self, key: str, *default: Any) -> Any:
        # NetworkX's GraphML writer pops an absent "id".
        return reject_write() if key in self else super().pop(key, *default)

    def __copy__(self) -> dict[str, Any]:
        return dict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class SharedDict(ReadOnlyDict):
    """A dict that many edges share. A deep copy or a pickle preserves the sharing, so it stays read-only."""

    __slots__ = ()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedDict, (dict(self),)
