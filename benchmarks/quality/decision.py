"""The decision between a label and unknown, over every data set and several kinds of label list.

`--without` switches a margin off. `--left-out` chooses each constant anew with one whole set left out, and
scores that set. Only `--split test` reads the later half of the camera traps, and it chooses nothing.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from importlib import import_module
from unittest import mock

import numpy as np

from benchmarks import common
from benchmarks.quality.decision_trials import Trials
from zsl_runtime.heads.head import Margin

Results = dict[tuple[str, str, str], float]  # by set, subject and figure

# The constants in `zsl_runtime.heads` that these sets can tell about, and the subject that each bears on.
CONSTANTS = {
    "background._SLACK": "names",
    "names._LABEL_BONUS": "names",
    "blank._SLACK": "names",
    "negation._SUBJECT_SLACK": "names",
    "windows._SLACK": "tags",
    "tags._WINDOW_SHARE": "tags",
    "background._LEARNT_BAR": "examples",
    "background._BELOW_TYPICAL": "examples",
    "examples.class_means._RIDGE": "examples",
    "examples.class_means._NOISY_COUNT": "examples",
    "examples.fit._COSINE_WEIGHT": "examples",
    "examples.fit._LEAST_DEVIATION": "examples",
    "examples.fit._DEVIATIONS": "examples",
    "examples.fit._DEVIATIONS_IN_DOUBT": "examples",
    "examples.fusion._EVIDENCE_WEIGHTS": "examples",
    "examples.fusion._LOG_SPREAD": "examples",
    "examples.name_margins._POOR_AND_GOOD_LEAD": "examples",
    "examples.none._LEAD": "(none)",
    "adaptation._UNEVEN": "adapt",
    "adaptation._EVEN": "adapt",
    "adaptation._CLUSTER_WEIGHT": "adapt",
    "adaptation._RIDGE": "adapt",
}
FACTORS = (0.75, 1.33)


def measure(
    trials: Trials,
    subjects: Collection[str] = (),
    sets: Collection[str] = (),
    factors: Mapping[str, float] = {},
) -> Results:
    """Of all subjects and sets, unless some are named, with each of some constants times its factor."""
    with ExitStack() as stack:
        for constant, factor in factors.items():
            module, _, name = f"zsl_runtime.heads.{constant}".rpartition(".")
            value = np.multiply(getattr(import_module(module), name), factor).tolist()
            stack.enter_context(mock.patch(f"{module}.{name}", value))
        return {
            (name, subject, figure): value
            for name, own in trials.by_set().items()
            for subject, trial in own.items()
            if name in (sets or [name]) and subject in (subjects or [subject])
            for figure, value in trial()
        }


def chosen_without(trials: Trials, usual: Results) -> Iterator[tuple[str, dict[str, float]]]:
    """For each set, the factors that do best on the mean figure of the other sets."""
    tried = {
        constant: {factor: measure(trials, [subject], factors={constant: factor}) for factor in FACTORS}
        for constant, subject in CONSTANTS.items()
    }
    for left_out in trials.by_set():
        gains = {
            constant: {1: 0}
            | {
                factor: sum(value - usual[key] for key, value in results.items() if key[0] != left_out)
                for factor, results in by_factor.items()
            }
            for constant, by_factor in tried.items()
        }
        yield left_out, {constant: max(own, key=own.get) for constant, own in gains.items()}


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--split", choices=["train", "test"], default="train", help="of the camera traps")
    parser.add_argument("--without", choices=[margin.name.lower() for margin in Margin], action="append")
    parser.add_argument("--left-out", action="store_true")
    options = parser.parse_args()
    if options.left_out and options.split == "test":
        parser.error("nothing may be chosen on the test half")
    logging.disable()
    trials = Trials(options.data, options.split, [Margin[name.upper()] for name in options.without or ()])
    columns = {"Percent": measure(trials)}
    if options.left_out:
        columns["With the set left out"] = {}
        for name, factors in chosen_without(trials, columns["Percent"]):
            print(
                f"Without {name}:", {constant: factor for constant, factor in factors.items() if factor != 1}
            )
            columns["With the set left out"] |= measure(trials, sets=[name], factors=factors)
    rows = ([*key, *(f"{column[key]:.1f}" for column in columns.values())] for key in columns["Percent"])
    common.print_table(["Set", "Subject", "Figure", *columns], rows)


if __name__ == "__main__":
    main()
