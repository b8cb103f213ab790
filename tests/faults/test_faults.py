"""The short form of the fault suite, and proof that it can fail."""

import pytest

from tests.faults import suite
from tests.faults.brokers import own_cluster
from tests.faults.worker import UNFINISHED


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with own_cluster(tmp_path_factory.mktemp("faults")) as own:
        yield own


def test_every_observation_counts_once_through_each_kind_of_fault(cluster, tmp_path):
    faults = [
        "abort_upstream",
        "kill_at:routed",
        "kill_at:state-sent",
        "kill_at:page-sent",
        "add_partition",
        "kill_at:acknowledged",
        "pause_at:acknowledged",
        "kill_at:committed",
        "kill_broker",
        "stale_directory",
        "corrupt_directory",
        "leave_and_join",
        "refuse_changelog_writes",
        "fill_disk",
        "recover_from_compacted_changelog",
    ]
    report = suite.run(cluster, tmp_path, faults, seed=7, rate=5000, workers=2)
    assert report.violations == []
    assert report.observations > 10_000 and report.bad_records > 0
    assert set(report.seen) == set(UNFINISHED)


@pytest.mark.parametrize(
    ("bug", "fault"),
    [("no-offset-check", "kill_at:routed"), ("swapped-order", "kill_at:acknowledged")],
)
def test_the_suite_catches_a_planted_bug(cluster, tmp_path, bug, fault):
    report = suite.run(cluster, tmp_path, [fault] * 2, seed=7, rate=30_000, workers=1, bug=bug)
    assert any(": n is " in violation for violation in report.violations)
