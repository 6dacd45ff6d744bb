"""Serves the console on loopback until it is interrupted."""

import asyncio
import os
import secrets
import socket
import sys
import threading
import webbrowser
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from nicegui import app, background_tasks, ui

from outlast.errors import UsageError
from outlast.home import Home
from outlast.web.board import Board
from outlast.web.guard import Guard
from outlast.web.page import Page

STATIC = Path(__file__).parent / "static"
# How long a page that lost its socket keeps its place. After that it loads itself again.
RECONNECT_S = 30


def serve(home: Home, port: int, choices: dict[str, str | None], *, open_browser: bool) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. "
            "Choose another, or leave --port out."
        ) from None
    prefix = f"/{secrets.token_hex(12)}"
    guard = Guard(_application(Board(home, choices), prefix), listener.getsockname()[1], prefix)

    def announce() -> None:
        print(guard.link, flush=True)
        print("Keep this link private. Ctrl-C ends the console; sessions go on.", file=sys.stderr)
        if open_browser:
            link = guard.link_for_one_use()
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    app.on_startup(announce)
    config = uvicorn.Config(
        guard,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
    )
    _Server(config).run([listener])


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """As uvicorn's own, which looks for a signal ten times a second, but more quietly."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)


def _application(board: Board, prefix: str) -> FastAPI:
    sheets = sorted(path.name for path in STATIC.glob("*.css"))
    head = [f'<link rel="stylesheet" href="{prefix}/static/{name}">' for name in sheets]
    ui.add_head_html(
        "".join([*head, f'<script src="{prefix}/static/tab.js"></script>']), shared=True
    )
    app.add_static_files("/static", STATIC)
    app.config.socket_io_js_transports = ["websocket"]
    app.on_startup(lambda: background_tasks.create(board.run(), name="board"))

    @ui.page("/")
    def index() -> None:
        Page(board)

    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        mount_path=prefix,
        title="Outlast",
        language="en-US",
        favicon=(STATIC / "icon.svg").read_text(encoding="utf-8"),
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=RECONNECT_S,
        gzip_middleware_factory=None,
        cache_control_directives="private, max-age=31536000, immutable",
        show_welcome_message=False,
    )
    return outer
