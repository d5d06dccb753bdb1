"""The code in the README and in the manual runs, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from poolwise.cli.main import run

ROOT = Path(__file__).parent.parent
README, MANUAL = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))
every_page = pytest.mark.parametrize("page", [README, *MANUAL], ids=lambda page: page.name)


def blocks(page, language):
    """Each block's code, after enough empty lines to give it the page's line numbers."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@every_page
@pytest.mark.filterwarnings("ignore::poolwise.FitWarning")
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code in blocks(page, "python"):
        exec(compile(code, str(page), "exec"), names)
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    for command in re.findall(r"(?:^|&& )poolwise (.*)", script, re.MULTILINE):
        assert run(shlex.split(command, comments=True)) == 0, command


@every_page
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    text = README.read_text(encoding="utf-8")
    assert [page.name for page in MANUAL if f"(docs/{page.name}" not in text] == []
