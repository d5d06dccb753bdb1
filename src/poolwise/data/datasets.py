"""The data sets that come with poolwise."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from poolwise.runtime.errors import one_of

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Dataset", "describe", "load", "names", "path"]


@dataclass(frozen=True)
class Dataset:
    """What a bundled table holds, and whose work it is."""

    name: str
    description: str
    credit: str

    def __str__(self) -> str:
        return f"{self.name}: {self.description}\nSource: {self.credit}"


_DATASETS = (
    Dataset(
        "weight_gain",
        "Weight gained during pregnancy (gain) by week of gestation (week), for 68 women with 7 "
        "planned visits each. 49 of the 476 visits have no weight.",
        "Souza (1999), COPPE-UFRJ; analysed in Gamerman and Lopes (2006), Markov Chain Monte "
        "Carlo, figure 5.5.",
    ),
    Dataset(
        "five_levels",
        "100 simulated rows in which y is linear in x1 and x2, with other coefficients in each of "
        "5 groups (level) and noise of sd 1.",
        "Saurav Jadhav's post on hierarchical regression by approximate Bayesian computation.",
    ),
    Dataset(
        "diabetes",
        "Diabetes (Outcome) and eight risk factors in 768 Akimel O'odham (Pima) women. A zero in "
        "any risk factor but Pregnancies stands for a missing value. The column split marks 460 "
        "rows for training and 308 for testing.",
        "US National Institute of Diabetes and Digestive and Kidney Diseases.",
    ),
)


def names() -> list[str]:
    """The names that `load` and `describe` take."""
    return [dataset.name for dataset in _DATASETS]


def describe(name: str) -> Dataset:
    """A data set's description and credit."""
    return _DATASETS[names().index(one_of("data set", name, names()))]


def path(name: str) -> Path:
    """Where a bundled data set's CSV file is."""
    return Path(__file__).with_name("bundled") / f"{describe(name).name}.csv"


def load(name: str) -> "pd.DataFrame":
    """A fresh copy of a bundled data set."""
    import pandas as pd  # the command line lists the names without it

    return pd.read_csv(path(name))
