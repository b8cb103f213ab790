"""What `livecurve resume` does to the models' places in a source partition."""

import msgspec

from stream_app.engine.positions import Positions
from stream_app.formats.columns import Fields
from stream_app.wire.catalog import AddModel, Bind, Catalog, Committed, Loss, Mark, Resume, Seen

COMMITTED = Committed("e", {1: 1500, 2: 300}, Seen(1500, 0))
CUT = Resume("", "e", {}, {0: Mark("f", 1000)})


def catalog_after(*events):
    catalog = Catalog()
    models = [AddModel({"name": name}, Fields(), {0: Mark("e", 10)}) for name in "ab"]
    for offset, event in enumerate([Bind("source", {}, "e", {}, 1), *models, *events]):
        catalog.apply(offset, event)
    return catalog


def test_a_model_that_was_behind_the_cut_skips_nothing_and_keeps_the_old_epoch_up_to_it():
    catalog = catalog_after(CUT)
    positions = Positions(catalog, 0, COMMITTED, [1, 2])
    assert positions.unseen == {1: 1000, 2: 300}
    assert [positions.epoch_at(offset) for offset in (999, 1000)] == ["e", "f"]
    assert catalog.seen_in(0, COMMITTED) == Seen()


def test_a_second_and_deeper_cut_overrides_the_first():
    catalog = catalog_after(CUT, Resume("", "e", {}, {0: Mark("g", 800)}))
    positions = Positions(catalog, 0, Committed("f", {1: 1200, 2: 300}), [1, 2])
    assert positions.unseen == {1: 800, 2: 300}
    assert [positions.epoch_at(offset) for offset in (799, 800, 1000)] == ["e", "g", "g"]


def test_a_lost_shard_sends_every_model_back_once_under_the_same_epochs():
    catalog = catalog_after(Resume("", "e", {0: Mark("e", 50)}, {}, {3: 77}))
    positions = Positions(catalog, 0, COMMITTED, [1, 2])
    assert (positions.unseen, positions.epoch_at(50)) == ({1: 50, 2: 50}, "e")
    positions.acknowledge(positions.advance(60))
    assert catalog.positions(0, positions.committed) == {1: 60, 2: 60}


def test_a_loss_that_is_reported_after_its_resume_stops_nobody():
    loss = Loss(0, "source", 0, Seen(1500, 0), "it was cut")
    assert catalog_after(loss).complaint == "it was cut"
    assert not catalog_after(loss, CUT, loss).losses


def test_the_first_releases_commits_and_resumes_keep_their_meaning():
    assert Committed.parse('["e",{"1":40}]') == Committed("e", {1: 40}, Seen(), Seen(), 0)
    went_back = b'{"type":"resume","topic_id":"","epoch":"e","floors":{"0":["f",1200]}}'
    catalog = catalog_after(msgspec.json.decode(went_back, type=Resume))
    positions = Positions(catalog, 0, COMMITTED, [1, 2])
    assert (positions.unseen, positions.epoch_at(1200)) == ({1: 1200, 2: 1200}, "f")
