class Guess:
    """The row's `secret` is not in its prompt, so only the replies lead to it."""

    def reset(self, secret: int) -> None:
        self.secret = str(secret)

    def step(self, text: str) -> tuple[str, float, bool]:
        found = text == self.secret
        return "+" if text < self.secret else "-", float(found), found
