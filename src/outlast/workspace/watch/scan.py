"""For systems whose notifications arrive late, so that their silence proves nothing."""


class Watcher:
    def __init__(self, root: str) -> None:
        pass

    def watch(self, folder: str) -> None:
        pass

    def drain(self) -> set[str] | None:
        return None

    def close(self) -> None:
        pass
