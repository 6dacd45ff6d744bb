"""Markdown as rows. Links are shown as their addresses, and HTML as the text that it is."""

import functools
from collections.abc import Sequence
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound
from rich import markdown
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderResult
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from outlast.chat import rows
from outlast.chat.rows import Row

LIMIT_HIGHLIGHTED_LINE_CHARS = 1_000  # some lexers take quadratic time on a long line

parse = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).parse


def render(tokens: Sequence[Token], width: int) -> list[Row]:
    document = _Document("", hyperlinks=False)
    document.parsed = [_simplified(token) for token in tokens]
    found = rows.render(document, width)
    filled = [index for index, row in enumerate(found) if row]
    return found[filled[0] : filled[-1] + 1] if filled else []


def code(lines: Sequence[str], language: str) -> list[Row]:
    """One row for each line."""
    found = rows.unwrapped(_highlighted(lines, language))
    return rows.marked([*found, *[[]] * (len(lines) - len(found))], "  ")


def _highlighted(lines: Sequence[str], language: str) -> Text:
    source = "\n".join(lines).expandtabs(4)
    if not language or max(map(len, lines), default=0) > LIMIT_HIGHLIGHTED_LINE_CHARS:
        return Text(source)
    text = Syntax("", _lexer(language), theme="ansi_light").highlight(source + "\n")
    text.right_crop(1)
    return text


@functools.lru_cache(maxsize=32)
def _lexer(language: str) -> Lexer:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return get_lexer_by_name("text", stripnl=False)


def _simplified(token: Token) -> Token:
    """Keeps the writer's line breaks, and gives each address once."""
    children = []
    for child in token.children or ():
        if child.type == "softbreak":
            children.append(Token("hardbreak", "br", 0))
        elif child.type == "image":
            children.append(Token("text", "", 0, content=f"{child.content} ({child.attrs['src']})"))
        elif child.markup != "autolink":
            children.append(child)
    return token.copy(children=children) if token.children else token


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar[dict[str, JustifyMethod]] = {}


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield _highlighted(self.text.plain.rstrip().split("\n"), self.lexer_name)


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.show_edge = False
            if len(table.columns) * rows.LEAST_WIDTH <= options.max_width:
                for column in table.columns:
                    column.overflow = "fold"
                yield table
                continue
            for cells in zip(*(column.cells for column in table.columns), strict=False):
                for column, cell in zip(table.columns, cells, strict=True):
                    yield Text.assemble((f"{column.header}: ", "bold"), str(cell))
                yield Text()


class _Document(markdown.Markdown):
    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "table_open": _Table,
    }
