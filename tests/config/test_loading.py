import pytest

from stream_app.config import load_settings
from stream_app.engine import check_models
from stream_app.errors import UserError

MODEL = '[[model]]\nname = "m"\nestimator = "regression"\nx = "a"\ny = "b"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "models.toml").write_text(text)
        return load_settings(tmp_path / "models.toml", **flags)

    return load


def test_with_no_configuration_there_are_two_models_on_loopback():
    settings = load_settings()
    assert [(m.name, m.x, m.y) for m in settings.model] == [
        ("density", ("x",), ()),
        ("regression", ("x",), ("y",)),
    ]
    assert settings.web.host == "127.0.0.1"


@pytest.mark.parametrize("variable", ["LIVECURVE_KAFKA_BROKERS", "LIVECURVE_KAFKA__BROKERS"])
def test_variables_override_the_file_and_flags_override_both(load, monkeypatch, variable):
    text = '[kafka]\nbrokers = "file:1"\nid = "mine"'
    assert load(text).kafka.brokers == "file:1"
    monkeypatch.setenv(variable, "variable:1")
    monkeypatch.setenv("LIVECURVE_SNAPSHOTS_EVERY_SECONDS", "2")
    assert load(text, kafka={"brokers": None}).kafka.brokers == "variable:1"
    settings = load(text, kafka={"brokers": "flag:1"})
    assert (settings.kafka.brokers, settings.kafka.id) == ("flag:1", "mine")
    assert settings.snapshots.every_seconds == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[kafka]\nbroker = 'a'", 'unknown setting "kafka.broker". Did you mean "brokers"'),
        ("[snapshot]\nevery_seconds = 1", 'unknown setting "snapshot". Did you mean "snapshots"'),
        ("[snapshots]\nevery_seconds = 0", "snapshots.every_seconds = 0: .* greater than 0"),
        ("[kafka]\nestimates = 'observations'", '"observations" has two roles'),
        ("[kafka\n", "not valid TOML"),
        ("[model]\nname = 'm'", r"\[\[model\]\]"),
        ("timezone = 'Mars'", "timezone = 'Mars': is not a time zone"),
        (MODEL + MODEL, 'two models are named "m"'),
        (MODEL.replace('y = "b"', ""), 'model "m": a regression model needs "y"'),
        (MODEL.replace('x = "a"', ""), 'model "m": "x" is required'),
        (MODEL.replace('"m"', '"a/b"'), "name = 'a/b'"),
        (MODEL + "where = { a = { most = 1 } }", 'model "m": .*where.a.*most'),
        (MODEL + "degre = 1", 'model "m": unknown setting "degre". Did you mean "degree"'),
        (MODEL + "c = -1\nat = [1]", 'model "m": c '),
        (MODEL + "c = 1\nat = [[1, 2]]", 'model "m": '),
    ],
)
def test_an_error_names_the_setting(load, text, message):
    with pytest.raises(UserError, match=message) as caught:
        check_models(load(text).model)
    assert "\n" not in str(caught.value)


def test_a_secret_comes_from_a_file_and_is_never_shown(load, tmp_path):
    (tmp_path / "secret").write_text("hunter2\n")
    login = f"[kafka]\nsasl = 'PLAIN'\nusername = 'u'\npassword_file = '{tmp_path / 'secret'}'"
    settings = load(login)
    assert settings.kafka.password.get_secret_value() == "hunter2"
    assert "hunter2" not in repr(settings)
    for text in ("password = 12345", "pasword = '12345'", "password = '12345'"):
        with pytest.raises(UserError) as caught:
            load(f"[kafka]\n{text}")
        assert "12345" not in str(caught.value)


def test_shared_settings_reach_models_that_do_not_set_their_own(load):
    models = load("missing = [-200]\n" + MODEL + MODEL.replace('"m"', '"n"') + "missing = 0").model
    assert [model.missing for model in models] == [(-200,), (0,)]


def test_the_fingerprint_follows_meaning_not_spelling(load):
    def fingerprint(text):
        return load(text).model[0].fingerprint

    assert fingerprint(MODEL) == fingerprint(MODEL.replace('"a"', '["a"]') + "backfill = true")
    assert fingerprint(MODEL) != fingerprint(MODEL + "key = []")
