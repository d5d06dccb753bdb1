import sys
from types import SimpleNamespace

from poolwise.runtime.progress import Progress


def test_a_notebook_has_one_output_which_ends_empty(monkeypatch, capsys):
    outputs = []

    def display(content, **_):
        outputs.append(versions := [content])
        return SimpleNamespace(update=lambda content, **_: versions.append(content))

    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    with Progress() as bar:
        bar.update("Sampling", 1, 2, slow=True)
        assert outputs[0][-1]["text/plain"].startswith("Sampling  50%")
    assert [versions[-1] for versions in outputs] == [{"text/plain": ""}]
    assert capsys.readouterr() == ("", "")
