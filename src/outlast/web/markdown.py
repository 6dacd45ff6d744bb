"""A model's Markdown as nodes. HTML in it stays text, and an image becomes a link."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String, is_token_subtype

from outlast.display import inert
from outlast.web.nodes import Node, h
from outlast.web.widgets import icon

# Longer text is shown plain: parsing it would hold up every page.
LIMIT_MARKDOWN_CHARS = 60_000
LIMIT_COLOURED_CHARS = 8_000
MOST_NESTED = 40

_parse = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).parse
# Only well-trodden lexers: some of the others can be made to backtrack for minutes.
_LANGUAGES = re.compile(
    r"py(thon)?|js|javascript|ts|typescript|json|(ba|z)?sh|shell|c|cpp|rust|go|java|ruby|sql"
    r"|toml|ya?ml|html|css|diff"
)
_COLOURS = {
    Comment: "comment",
    Keyword: "keyword",
    String: "string",
    Number: "number",
    Name.Function: "name",
    Name.Class: "name",
    Generic.Inserted: "string",
    Generic.Deleted: "keyword",
}


def markdown(text: str) -> Node:
    text = inert(text)
    if len(text) > LIMIT_MARKDOWN_CHARS:
        return h("div.prose.verbatim", text)
    open_nodes = [h("div.prose")]
    skipped = 0  # tags left unopened, past the limit of nesting
    for token in _in_order(_parse(text)):
        if token.nesting > 0 and len(open_nodes) > MOST_NESTED:
            skipped += 1
        elif token.nesting < 0 and skipped:
            skipped -= 1
        elif token.nesting > 0:
            open_nodes[-1].children.append(node := _container(token))
            open_nodes.append(node)
        elif token.nesting < 0:
            open_nodes.pop()
        else:
            open_nodes[-1].children.append(_leaf(token))
    return open_nodes[0]


def _in_order(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "inline":
            yield from token.children or ()
        elif not token.hidden:
            yield token


def _container(token: Token) -> Node:
    if token.tag == "a":
        return _link(str(token.attrs["href"]))
    return h(token.tag, start=token.attrs.get("start"), style=token.attrs.get("style"))


def _leaf(token: Token) -> Node | str:
    match token.type:
        case "softbreak" | "hardbreak" | "hr":
            return h(token.tag)
        case "code_inline":
            return h("code", token.content)
        case "fence" | "code_block":
            code = _coloured(token.content.removesuffix("\n"), token.info.strip().split(" ")[0])
            copy = h("button.copy", icon("copy"), data_behaviour="copy", aria_label="Copy")
            return h("div.listing", h("pre", code), copy)
        case "image":
            return _link(str(token.attrs["src"]), f"[image: {token.content or 'not loaded'}]")
    return token.content


def _link(address: str, *children: str) -> Node:
    """Only to other sites: one into the console, or to a file, would not be what it seems."""
    if not address.lower().startswith(("http://", "https://")):
        return h("span", children, title=address)
    return h("a", children, href=address, title=address, target="_blank", rel="noopener noreferrer")


def _coloured(code: str, language: str) -> Iterator[Node | str]:
    if len(code) > LIMIT_COLOURED_CHARS or not _LANGUAGES.fullmatch(language.lower()):
        yield code
        return
    lexer = get_lexer_by_name(language.lower(), stripnl=False, ensurenl=False)
    for kind, text in lexer.get_tokens(code):
        colour = next(
            (name for parent, name in _COLOURS.items() if is_token_subtype(kind, parent)), None
        )
        yield h(f"span.code-{colour}", text) if colour else text
