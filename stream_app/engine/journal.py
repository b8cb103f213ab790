"""Rows that are counted, but are in no stored state yet.

A state weighs as much as a thousand rows or more, so a checkpoint writes only the new rows, as a
*page*. A key's rows in the pages are its *tail*, and its curve is its state plus its tail.

Each byte of a page pays for a byte of state to be rewritten, the oldest tail's first. So writing is
steady and in proportion to the rows, and the journal weighs about as much as the states behind it.
"""

from collections import deque
from collections.abc import Container, Iterator, Mapping
from itertools import chain, count
from math import inf
from typing import NamedTuple

from stream_app.wire.stored import PAGE_MARK, Summary

_PAGE_OVERHEAD = 500  # bytes that take about as long to recover as a page itself does


class Tail(NamedTuple):
    since: int  # the offset of its first page
    rows: bytearray  # laid out as a `Model.table`


class PageEntry(NamedTuple):
    offset: int
    key: bytes
    size: int

    @property
    def weight(self) -> int:
        return self.size + _PAGE_OVERHEAD


class Journal:
    def __init__(self) -> None:
        self.tails: dict[bytes, Tail] = {}  # oldest first, as the pages are
        self.weight = 0
        self._pages: deque[PageEntry] = deque()
        self._free: list[bytes] = []
        self._used: set[bytes] = set()
        self._slots = count()
        self._credit = 0

    def extend(self, key: bytes, offset: int, rows: bytes) -> int:
        """Add to a key's tail, and return its size."""
        if (tail := self.tails.get(key)) is None:
            tail = self.tails[key] = Tail(offset, bytearray())
        tail.rows.extend(rows)
        return len(tail.rows)

    def add_page(self, page: PageEntry, earns: bool = True) -> None:
        self._pages.append(page)
        self._used.add(page.key)
        self.weight += page.weight
        self._credit += page.weight * earns

    def free_key(self) -> bytes:
        """Keys are used again, since compaction keeps each deleted one for a week."""
        while not self._free or self._free[-1] in self._used:
            self._free[-1:] = [b"%b%d" % (PAGE_MARK, next(self._slots))]
        return self._free.pop()

    def to_rewrite(
        self, summaries: Mapping[bytes, Summary], coming: Mapping[bytes, int], room: float
    ) -> Iterator[bytes]:
        """The keys whose states are paid for, and any that keep the journal above `room` bytes.

        `coming` is each key's bytes for this checkpoint's pages. They pay in advance, so that a
        burst leaves no debt for later, and a key that is rewritten takes its own out again.
        """
        advance = sum(coming.values())
        excess, must_go = self.weight - room, -1
        for page in self._pages:
            if excess <= 0:
                break
            excess, must_go = excess - page.weight, page.offset
        starts = ((key, tail.since) for key, tail in self.tails.items())
        for key, since in chain(starts, ((key, inf) for key in coming if key not in self.tails)):
            advance -= coming.get(key, 0)
            if summaries[key].size > self._credit + advance and since > must_go:
                return
            self._credit = max(self._credit - summaries[key].size, -advance)
            yield key
        self._credit = 0

    def release(self, ended: Container[bytes]) -> list[bytes]:
        """Give up the pages that no tail needs once these have ended. Returns their keys."""
        oldest = next((tail.since for key, tail in self.tails.items() if key not in ended), None)
        released = []
        while self._pages and (oldest is None or self._pages[0].offset < oldest):
            page = self._pages.popleft()
            self.weight -= page.weight
            self._used.remove(page.key)
            released.append(page.key)
        self._free += released
        return released
