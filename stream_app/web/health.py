"""Whether a worker's curves are moving, and if not, why."""

import time
from itertools import chain

from stream_app.web.replies import Notice, WorkerState
from stream_app.worker.app import Worker

_STALLED_SECONDS = 10


def state_of(worker: Worker) -> WorkerState:
    if worker.has_lost_kafka:
        return "no-kafka"
    return "ready" if worker.ready else "recovering"


def notices_of(worker: Worker) -> list[Notice]:
    now = time.monotonic()
    notices = [
        Notice(model, subject, detail, round(now - when, 1))
        for subject, (model, detail, when) in worker.context.notices.recent().items()
    ]
    for cause, seconds in worker.partitions.status().stalled_seconds.items():
        if seconds > _STALLED_SECONDS and not worker.has_lost_kafka:
            detail = f"for {seconds:,.0f} seconds so far"
            notices.append(Notice(None, f"Reading is held up ({cause})", detail, 0))
    return notices


def latest_notices(*of_workers: list[Notice]) -> list[Notice]:
    """One on each subject."""
    oldest_first = sorted(chain(*of_workers), key=lambda notice: -notice.age_seconds)
    latest = {notice.subject: notice for notice in oldest_first}
    return [latest[subject] for subject in sorted(latest)]
