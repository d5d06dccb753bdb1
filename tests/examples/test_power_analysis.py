import runpy
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "examples" / "power_analysis.py"


def test_the_trials_recover_the_effect(capsys):
    script = runpy.run_path(str(SCRIPT))
    results = script["main"](12)
    assert results["converged"].all()
    assert abs(results["mean"].mean() - script["EFFECT"]) < 4 * results["sd"].mean() / 12**0.5
    assert "Power: " in capsys.readouterr().out
