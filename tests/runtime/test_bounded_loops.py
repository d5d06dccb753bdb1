import ast
from pathlib import Path

import poolwise

COMPILERS = {"kernel", "callback", "step", "elementwise"}


def test_compiled_loops_outside_the_sampler_have_a_stated_bound():
    """Compiled code cannot hear Ctrl-C, so it loops only with `for`."""
    root = Path(poolwise.__file__).parent
    compiled = {
        f"{path.relative_to(root)}: {node.name}": node
        for path in root.rglob("*.py")
        if path.relative_to(root).parts[0] != "mcmc"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef)
        and COMPILERS & set(map(ast.unparse, node.decorator_list))
    }
    assert compiled
    assert not [
        name for name, node in compiled.items() if ast.While in set(map(type, ast.walk(node)))
    ]
