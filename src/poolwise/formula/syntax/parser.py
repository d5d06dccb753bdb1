"""Formula text to a tree, with R's precedence. Nothing here evaluates anything."""

import math
import re
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import takewhile
from typing import Any, NamedTuple

from poolwise.data.columns import label_of, tidy
from poolwise.formula.syntax import nodes as syntax
from poolwise.formula.syntax.nodes import (
    CONSTANT,
    DOT,
    LIST,
    NAME,
    NEGATE,
    Node,
    column_node,
    compound,
)
from poolwise.model.curves import CURVES
from poolwise.model.curves.errors import FITTED
from poolwise.runtime.errors import InputError, suggestion

LONGEST = 50_000  # characters
DEEPEST = 40

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)"
    rf"|(?P<name>{syntax.PLAIN_NAME.pattern})|(?P<column>`[^`]+`)"
    r"""|(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
    r"|(?P<mark>\*\*|\|\||&&|[=!<>]=|%in%|%%|%/%|[-+*/^:~|&!<>=(),.\[\]])|(?P<stray>\S)"
)
_SUM, _NOT, _SIGN = 6, 4, 10
_BINDING = {"~": 1, "|": 2, "||": 2, "&": 3, "+": _SUM, "-": _SUM, "*": 7, "/": 7}
_BINDING |= dict.fromkeys(syntax.COMPARISONS, 5) | dict.fromkeys(("%in%", "%%", "%/%"), 8)
_BINDING |= {":": 9, "^": 11}
_OPERATOR_SPELLINGS = {"**": "^", "&&": "&"}


class Token(NamedTuple):
    """A word, number, text or mark."""

    kind: str
    text: str
    start: int


def tokens(source: str) -> list[Token]:
    """With one of the kind "end" last."""
    found = (
        Token(str(match.lastgroup), match[0], match.start()) for match in _TOKEN.finditer(source)
    )
    return [*found, Token("end", "", len(source))]


def check_text(formula: object) -> str:
    """Refuse what cannot be a formula."""
    if not isinstance(formula, str):
        raise InputError(f"A formula is text, such as 'y ~ x', not a {type(formula).__name__}.")
    if len(formula) > LONGEST:
        raise InputError(
            f"The formula has {len(formula):,} characters, and the limit is {LONGEST:,}. "
            "A dot stands for all other columns: 'y ~ .'."
        )
    return formula


def parse(formula: object) -> Node:
    """The tree of a formula. Its head is "~", with one operand if there is no left-hand side."""
    return _parse(check_text(formula))


@lru_cache(maxsize=16)  # one fit asks several things of each formula
def _parse(formula: str) -> Node:
    tree = _Parser(tidy(formula)).whole()
    if tree.head != "~" or sum(node.head == "~" for node in tree.walk()) > 1:
        raise InputError("A formula has one '~', after the response: 'y ~ x + (1 | group)'.")
    return tree


class _Parser:
    """Precedence climbing over a list of tokens."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = tokens(source)
        self.place = 0
        self.nesting = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.place]

    def accept(self, text: str) -> bool:
        found = self.next.text == text
        self.place += found
        return found

    def refuse(self, wanted: str) -> InputError:
        kind, text, start = self.next
        before = self.source[max(0, start - 30) : start].strip()
        where = f"after {before!r}" if before else "at its start"
        found = "ends" if kind == "end" else f"has {text[:30]!r}"
        advice = ""
        if text in ("'", '"', "`"):
            advice = " That quote is never closed."
        elif text == "=":
            advice = " To compare, write '=='."
        elif kind in ("name", "number", "stray"):
            advice = " Put a name with spaces or symbols in backticks: `body weight`."
        return InputError(f"The formula {found} {where}, where {wanted} should be.{advice}")

    def whole(self) -> Node:
        tree = self.expression(0)
        if self.next.kind != "end":
            raise self.refuse("an operator such as '+'")
        return tree

    def expression(self, binding: int) -> Node:
        self.nesting += 1
        _check_depth(self.nesting)
        left = self.operand()
        while True:
            written = self.next.text
            head = _OPERATOR_SPELLINGS.get(written, written)
            strength = _BINDING.get(head, 0)
            if strength <= binding:
                self.nesting -= 1
                return left
            if strength == _SUM:
                left = self.sum(left)
            else:
                self.place += 1
                right = self.expression(_SIGN - 1 if head == "^" else strength)
                if head == "%in%" and right.head == ":" and not right.columns:
                    right = Node(right.key, LIST, right.text, value=_literal(right, right.text))
                shown = written if head in "^:" else f" {written} "
                left = compound(head, left.quoted + shown + right.quoted, left, right)
            _check_depth(left.depth)

    def sum(self, first: Node) -> Node:
        """One node for a whole sum, so that a long formula is not a deep one."""
        parts, texts = [first], [first.quoted]
        while (sign := self.next.text) in ("+", "-"):
            self.place += 1
            part = self.expression(_SUM)
            parts.append(part if sign == "+" else compound(NEGATE, f"-{part.quoted}", part))
            texts += [sign, part.quoted]
        return compound("+", " ".join(texts), *parts)

    def operand(self) -> Node:
        kind, text, _ = self.next
        if kind in ("end", "stray") or (kind == "mark" and text not in tuple("([+-!~.")):
            raise self.refuse("a column or a value")
        self.place += 1
        if kind == "mark":
            return self.prefixed(text)
        if kind == "number":
            return _constant(float(text.removesuffix("L")), text)
        if kind == "text":
            return _constant(tidy(re.sub(r"""\\(["'\\])""", r"\1", text[1:-1])), text)
        if kind == "column":
            return column_node(text[1:-1])
        if self.accept("("):
            return _call(text, self.arguments(")"))
        return _constant(syntax.TRUTHS[text], text) if text in syntax.TRUTHS else column_node(text)

    def prefixed(self, mark: str) -> Node:
        if mark == ".":
            return Node(DOT, DOT, DOT)
        if mark == "[":
            return _call("c", self.arguments("]"))
        if mark == "(":
            inner = self.expression(0)
            if not self.accept(")"):
                raise self.refuse("an operator or ')'")
            return replace(inner, bracketed=True)
        inner = self.expression({"~": _BINDING["~"], "!": _NOT}.get(mark, _SIGN))
        if mark == "+":
            return inner
        return compound(NEGATE if mark == "-" else mark, mark + inner.quoted, inner)

    def arguments(self, closing: str) -> list[tuple[str, Node]]:
        """Each argument with its keyword, which is empty if it has none."""
        found: list[tuple[str, Node]] = []
        while not self.accept(closing):
            if found and not self.accept(","):
                raise self.refuse(f"',' or {closing!r}")
            keyword = ""
            if self.next.kind == "name" and self.tokens[self.place + 1].text == "=":
                keyword = self.next.text
                self.place += 2
            found.append((keyword, self.expression(0)))
        return found


def _check_depth(depth: int) -> None:
    if depth > DEEPEST:
        raise InputError(f"The formula is nested more than {DEEPEST} deep. Simplify it.")


def _constant(value: float | str | bool, text: str) -> Node:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise InputError(f"The number {text[:30]} in the formula is too large.")
        if text.isdigit() and value >= 2**53:
            value = int(text.lstrip("0"))  # a long id keeps its digits
    return Node(repr(value), CONSTANT, text, value=value)


def _literal(node: Node, within: str) -> Any:
    """An option's value. A bare word is text, as in C(x, contr.sum)."""
    if node.head in (CONSTANT, NAME, LIST):
        return node.value
    inner = [_literal(operand, within) for operand in node.operands]
    if all(isinstance(value, float) for value in inner):
        if node.head == NEGATE:
            return -inner[0]
        if node.head == ":" and abs(span := int(max(-1e4, min(inner[1] - inner[0], 1e4)))) < 1e3:
            return tuple(inner[0] + math.copysign(step, span) for step in range(abs(span) + 1))
    raise InputError(f"In {within}, {node.text} must be a plain number or text in quotes.")


def _list(text: str, arguments: list[tuple[str, Node]]) -> Node:
    values = tuple(_literal(node, text) for _, node in arguments)
    if any(isinstance(value, tuple) for value in values):
        raise InputError(f"{text} must list plain numbers or texts.")
    has_missing = any(node.head == NAME and node.value == "NA" for _, node in arguments)
    return Node(repr(values), LIST, text, options={"has_missing": has_missing}, value=values)


def _signature(written: str) -> tuple[str, syntax.Signature]:
    name = written.removeprefix("np.").removeprefix("numpy.")
    name = syntax.SPELLINGS.get(name, name)
    if name not in syntax.FUNCTIONS:
        advice = syntax.ELSEWHERE.get(name) or suggestion(name, [*syntax.FUNCTIONS, *CURVES])
        raise InputError(
            f"A formula cannot call {written[:60]!r}. {advice} "
            "Anything else can be computed beforehand, as a column of the data."
        )
    return name, syntax.FUNCTIONS[name]


def _interaction(text: str, arguments: list[tuple[str, Node]]) -> Node:
    """Each combination of values is a level, even where the values are numbers."""
    parts = [compound("C", node.text, node) for keyword, node in arguments if not keyword]
    if len(parts) < max(2, len(arguments)):
        raise InputError(f"In {text}, interaction takes two or more columns, and no options.")
    _check_depth(len(parts))
    return reduce(lambda left, right: compound(":", text, left, right), parts)


def _with_named_operands(head: str, text: str, arguments: list[tuple[str, Node]]) -> Node:
    names = syntax.NAMED_OPERANDS[head]
    found = {keyword: node for keyword, node in arguments if keyword in names}
    unnamed = (node for keyword, node in arguments if not keyword)
    found |= zip([name for name in names if name not in found], unnamed, strict=False)
    if not 0 < len(found) == len(arguments) or (head == "cens" and "x" not in found):
        usual = "cens(side) or cens(side, upper)" if head == "cens" else "trunc(lb=0, ub=10)"
        raise InputError(f"In {text}, {head} takes one or two values, as in {usual}.")
    given = tuple(
        name for name in names if name in found and found[name].text not in syntax.NO_LIMIT
    )
    return compound(head, text, *(found[name] for name in given), given=given)


def _check_not_codes(text: str, factor: Node) -> None:
    if not factor.text.startswith("as.character("):
        inner = factor.operands[0].text
        raise InputError(
            f"In R, {text} gives each level's place, 1, 2, 3, ..., and not its value. For the "
            f"values, write as.numeric({inner}). For the places, add a column to the data."
        )


def _memberships(text: str, arguments: list[tuple[str, Node]]) -> Node:
    """Its operands are the members, and then any weights."""
    members = [node for keyword, node in arguments if not keyword]
    named = {keyword: node for keyword, node in arguments if keyword}
    weights = (
        named["weights"].operands if "weights" in named and named["weights"].head == "cbind" else ()
    )
    if len(members) < 2 or named.keys() - {"weights"} or (named and len(weights) != len(members)):
        raise InputError(
            f"{text} needs two or more grouping columns, and may have a weight for each: "
            "mm(first, second, weights=cbind(w1, w2))."
        )
    return compound("mm", text, *members, *weights, members=len(members))


def _curve(head: str, text: str, arguments: list[tuple[str, Node]]) -> Node:
    """Its operands are its inputs and its parameters. The option `unnamed` has those left out."""
    curve = CURVES[head]
    inputs, given = [x for x in curve.inputs if x != FITTED], dict(x for x in arguments if x[0])
    slots = [*inputs, *curve.parameters]
    unnamed = (node for keyword, node in arguments if not keyword)
    given |= zip([name for name in slots if name not in given], unnamed, strict=False)
    if len(given) != len(arguments) or not {*inputs} <= given.keys() <= {*slots}:
        raise InputError(f"Cannot read {text}. Its form is {head}({', '.join(slots)}).")
    absent = tuple(name for name in curve.parameters if name not in given)
    given |= {name: column_node(name) for name in absent} | {FITTED: compound(FITTED, "fitted()")}
    return compound(
        head, text, *(given[x] for x in (*curve.inputs, *curve.parameters)), unnamed=absent
    )


def _call(written: str, arguments: list[tuple[str, Node]]) -> Node:
    shown = (f"{keyword}={node.quoted}" if keyword else node.quoted for keyword, node in arguments)
    text = f"{written}({', '.join(shown)})"
    if written == "c":
        return _list(text, arguments)
    if written == "Q" and len(arguments) == 1:
        return column_node(label_of(_literal(arguments[0][1], text)))
    if written in ("Treatment", "Sum") and len(arguments) <= 1:  # patsy's C(x, Treatment("a"))
        value = (written, *(_literal(node, text) for _, node in arguments))
        return Node(repr(value), LIST, text, value=value)
    if written in CURVES:
        return _curve(written, text, arguments)
    if written == "mi" and not arguments:  # as it follows a bar
        return compound("mi", text)
    if written == "interaction":
        return _interaction(text, arguments)
    if written in syntax.NAMED_OPERANDS:
        return _with_named_operands(written, text, arguments)
    if written == "mm":
        return _memberships(text, arguments)
    if written == "cbind" and len(arguments) > 2:
        return compound("cbind", text, *(node for _, node in arguments))
    if written == "car" and arguments:  # its table comes first
        arguments = [
            *((key.replace("gr", ""), x) for key, x in arguments[1:]),
            ("neighbours", arguments[0][1]),
        ]
    if written == "ar":  # brms names its operands
        arguments = sorted(arguments, key=lambda argument: argument[0] != "time")
        arguments = [("" if key in ("time", "gr") else key, x) for key, x in arguments]
    name, (head, count, known, most) = _signature(written)
    unnamed = [node for keyword, node in arguments if not keyword]
    if most:
        fewest, count = count, len(list(takewhile(lambda node: node.columns, unnamed)))
        if not fewest <= count <= most:
            wanted = "two" if fewest == most else "one or two"
            raise InputError(f"In {text}, {written} takes {wanted} variables, and then options.")
    if not count <= len(unnamed) <= count + len(known):
        extra = f", and then the options {', '.join(known)}" if known else ""
        raise InputError(f"In {text}, {written} takes {count} value{'s' * (count > 1)}{extra}.")
    options: dict[str, Any] = {}
    by: list[Node] = []
    for keyword, node in [*zip(known, unnamed[count:], strict=False), *arguments]:
        option = keyword if keyword in known else syntax.OPTION_SPELLINGS.get(keyword, keyword)
        if option in options:
            raise InputError(f"{text} gives {option} twice.")
        if head == "C" and option == "labels":
            raise InputError(
                f"In {text}, labels= is not taken. Leave it out: levels keep their names."
            )
        if keyword and option not in known:
            raise InputError(f"{written}() has no option {keyword!r}. {suggestion(keyword, known)}")
        if option == "by":
            if not node.columns:
                raise InputError(f"In {text}, by must name a column, with no quotes.")
            options[option], by = True, [node]
        elif keyword:
            is_table = head in syntax.RELATED and node.head == NAME
            options[option] = node.value if is_table else _literal(node, text)
    if name == "as.numeric" and unnamed[0].head == "C":
        _check_not_codes(text, unnamed[0])
    if name == "ordered":
        options["ordered"] = True
    call = compound(head, text, *unnamed[:count], *by, **options)
    return replace(call, options=options | {"by_place": True}) if name == "relevel" else call
