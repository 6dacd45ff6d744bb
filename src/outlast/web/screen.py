"""The one NiceGUI element that draws the tree, and reports what a person does in it."""

from nicegui.element import Element

from outlast.web.nodes import Node, Parts, keyed


class Screen(Element, component="screen.js"):
    """Its NiceGUI children appear where the tree has a `slot`."""

    def __init__(self) -> None:
        super().__init__()
        self._parts = Parts()

    def show(self, root: Node) -> None:
        if changes := self._parts.changes(keyed("root", root)):
            self.run_method("patch", changes)
