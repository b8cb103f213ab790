"""The manual's examples run, and its tables and links are true."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from stream_app.commands import app
from stream_app.config import ModelSettings, Settings, load_settings
from stream_app.engine import check_models
from stream_app.formats.limits import Reason
from stream_app.wire.snapshot import decode_snapshot
from tests.manual import DOCS, PAGES, blocks, commands

NEEDS_A_BROKER = {"client.md", "faust.md"}  # tests/kafka runs these


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in blocks(page, "python"):
        code = compile(example, page.name, "exec")
        if page.name not in NEEDS_A_BROKER:
            exec(code, names)
    assert names or page.name in NEEDS_A_BROKER


@pages_with("toml")
def test_configuration_examples_load(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in blocks(page, "toml"):
        Path("example.toml").write_text(re.sub(r"(?m)^\w+_file = .*$", "", example))
        models = check_models(load_settings(Path("example.toml")).model)
        assert len(models) == len(tomllib.loads(example).get("model", "xy"))


def test_commands_use_only_options_that_exist():
    known = typer.main.get_command(app).commands
    lines = [line for page in PAGES for line in commands(page)]
    assert len(lines) > 10
    for line in lines:
        _, name, *words = shlex.split(re.sub(r"[][]", "", line), comments=True)
        options = {option for parameter in known[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options | {"--help"}, line


def test_every_setting_and_every_reason_is_documented():
    text = (DOCS / "configuration.md").read_text()
    sections = [getattr(f.annotation, "model_fields", {}) for f in Settings.model_fields.values()]
    names = {name for fields in [*sections, ModelSettings.model_fields] for name in fields}
    assert [name for name in names if not re.search(rf"[`.]{name}`", text)] == []
    assert [r for r in Reason if f"| `{r}` |" not in (DOCS / "messages.md").read_text()] == []


def test_the_example_snapshot_is_one():
    assert decode_snapshot(blocks(DOCS / "messages.md", "json")[-1]).key == "T07"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
