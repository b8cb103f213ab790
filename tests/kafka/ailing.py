"""The real worker, with ailments that a test gives it from outside.

The estimator of the key that BROKEN_KEY names raises an exception. While there is a file
`<data directory>.hold`, the worker joins its group and fetches nothing.
"""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

AILING = (sys.executable, "-m", "tests.kafka.ailing")


@contextmanager
def held_back(data_dir):
    hold = Path(f"{data_dir}.hold")
    hold.touch()
    yield
    hold.unlink()


def delete_records(deployment, offset):
    """Do to the first partition of the observations what retention would."""
    from confluent_kafka import TopicPartition

    before = TopicPartition(deployment.topics["observations"], 0, offset)
    for outcome in deployment.admin.delete_records([before]).values():
        outcome.result()


def plant():
    from stream_app.engine import Curve
    from stream_app.worker.partitions import Partitions

    update, to_read = Curve.step, Partitions.to_read
    hold = Path(sys.argv[sys.argv.index("--data-dir") + 1] + ".hold")

    def failing(curve, *arguments):
        if curve.key == os.environ.get("BROKEN_KEY"):
            raise ZeroDivisionError("planted")
        return update(curve, *arguments)

    Curve.step = failing
    Partitions.to_read = lambda partitions: {} if hold.exists() else to_read(partitions)


if __name__ == "__main__":
    from stream_app.commands import main

    plant()
    main()
