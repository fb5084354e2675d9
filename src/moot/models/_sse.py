"""Server-sent events."""

from codecs import BOM_UTF8


class EventStream:
    """Parses a stream that arrives in blocks of any size, and returns the data of each complete event."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, block: bytes) -> list[bytes]:
        if not block:
            return []
        if block.endswith(b"\n\n") and not (self._line or self._data or self._after_cr):
            # This is the fast path. A block nearly always holds only complete events, each of one line.
            events = block[6:-2].split(b"\n\ndata: ")
            if block.startswith(b"data: ") and block.count(b"\n") == 2 * len(events) and b"\r" not in block:
                return [*filter(None, events)]
        lines = block.splitlines()
        rest = b"" if block.endswith((b"\n", b"\r")) else lines.pop()
        if self._after_cr and block.startswith(b"\n"):
            del lines[0]
        self._after_cr = block.endswith(b"\r")
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        if rest:
            self._line.append(rest)

        events, data = [], self._data
        for line in lines:
            if not line:
                if event := b"\n".join(data):
                    events.append(event)
                data.clear()
            elif line.startswith(b"data: "):
                data.append(line[6:])
            else:
                field, _, value = line.removeprefix(BOM_UTF8).partition(b":")
                if field == b"data":
                    data.append(value.removeprefix(b" "))
        return events

    def close(self) -> list[bytes]:
        """The last event, if no blank line followed it."""
        return self.feed(b"\n\n")
