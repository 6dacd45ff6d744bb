class Terminals:
    def __init__(self, commands, nursery):
        self.handlers = {}
        self.open = None
