"""The page as a tree. It reaches the browser as data, never as HTML, so text can only be text."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Node(NamedTuple):
    tag: str
    attributes: dict[str, object]
    children: list[Node | Part | str]


class Part(NamedTuple):
    key: str
    render: Callable[..., Node]
    inputs: tuple[object, ...]


# Whatever is false is left out, so that `condition and h(...)` can be a child.
type Child = Node | Part | str | int | Iterable[Child] | None


def h(selector: str, /, *children: Child, **attributes: object) -> Node:
    """An element: `h("a.button.quiet", "Open", href=link, aria_label=name)`."""
    tag, *classes = selector.split(".")
    named = {
        name.replace("_", "-"): value for name, value in attributes.items() if value is not None
    }
    if classes:
        named["class"] = " ".join(classes)
    return Node(tag, named, _flatten(children, []))


def part[*Inputs](key: str, render: Callable[[*Inputs], Node], /, *inputs: *Inputs) -> Part:
    """A piece that is drawn and sent again only when its inputs differ. None may be mutated."""
    return Part(key, render, inputs)


def keyed(key: str, node: Node) -> Part:
    """A piece that is cheap to draw, and is sent again only when it looks different."""
    return Part(key, _itself, (node,))


def _itself(node: Node) -> Node:
    return node


def does(action: str, /, **arguments: object) -> dict[str, str]:
    """The attributes of a button, form or field that runs the method `do_ACTION`."""
    return {"data-action": action, "data-arguments": json.dumps(arguments)}


def _flatten(children: Iterable[Child], flat: list[Node | Part | str]) -> list[Node | Part | str]:
    for child in children:
        if isinstance(child, (Node, Part, str)):
            if child:
                flat.append(child)
        elif isinstance(child, Iterable):
            _flatten(child, flat)
    return flat


class _Drawn(NamedTuple):
    part: Part
    data: object
    nested: list[Part]


class Parts:
    """Remembers what a browser has, and works out what it lacks."""

    def __init__(self) -> None:
        self._drawn: dict[str, _Drawn] = {}

    def changes(self, root: Part) -> dict[str, Any]:
        """Each part that differs, as `[tag, attributes, children]`, or None if it is gone."""
        before, self._drawn = self._drawn, {}
        changed: dict[str, Any] = {}
        pending = [root]
        while pending:
            each = pending.pop()
            drawn = old = before.pop(each.key, None)
            if drawn is None or drawn.part != each:
                nested: list[Part] = []
                drawn = _Drawn(each, _encode(each.render(*each.inputs), nested), nested)
                if old is None or old.data != drawn.data:
                    changed[each.key] = drawn.data
            self._drawn[each.key] = drawn
            pending += drawn.nested
        return changed | dict.fromkeys(before)


def _encode(node: Node | Part | str, nested: list[Part]) -> object:
    if isinstance(node, str):
        return node
    if isinstance(node, Part):
        nested.append(node)
        return ["part", node.key]
    return [node.tag, node.attributes, [_encode(child, nested) for child in node.children]]
