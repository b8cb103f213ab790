import pytest

from stream_app.engine.positions import Positions
from stream_app.errors import UserError
from stream_app.formats.columns import Fields
from stream_app.wire.catalog import AddModel, Bind, Catalog, Committed, Mark


def positions():
    """Model 1 has read to 900. Model 2 backfills from 0, and was added when the end was 1,000."""
    catalog = Catalog()
    catalog.apply(0, Bind("observations", {}, "e", {0: 0}, 1))
    catalog.apply(1, AddModel({"name": "old"}, Fields(), {0: Mark("e", 0)}, {0: Mark("e", 10)}))
    catalog.apply(2, AddModel({"name": "new"}, Fields(), {0: Mark("e", 0)}, {0: Mark("e", 1000)}))
    return Positions(catalog, 0, Committed("e", {1: 900, 2: 300}), [1, 2])


def test_a_backfill_that_retention_overtakes_goes_on_from_what_is_left():
    found = positions()
    assert found.fit_into(500, 2000) == {2: 200}
    assert found.unseen == found.committed.offsets == {1: 900, 2: 500}


@pytest.mark.parametrize("span", [(901, 2000), (0, 899)])
def test_any_other_gap_stops_the_worker(span):
    with pytest.raises(
        UserError, match=r'truncated: model "old" needs partition 0 from offset 900'
    ):
        positions().fit_into(*span)


def test_only_what_is_acknowledged_is_committed():
    found = positions()
    reached = found.advance(600)
    assert (found.unseen, found.offset) == ({1: 900, 2: 600}, 300)
    found.acknowledge(reached)
    assert (found.committed.offsets, found.offset) == ({1: 900, 2: 600}, 600)
