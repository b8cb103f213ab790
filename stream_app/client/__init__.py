"""Send observations and read snapshots from Python. docs/client.md has examples."""

from stream_app.client.client import Client, Subscription
from stream_app.errors import UserError
from stream_app.wire.snapshot import Snapshot

__all__ = ["Client", "Snapshot", "Subscription", "UserError"]
