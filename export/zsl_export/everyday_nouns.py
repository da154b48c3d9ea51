"""The nouns and constants that `zsl_runtime.heads.names` sets its bar by."""

from collections import defaultdict
from importlib import resources

from zsl_runtime.bundle.manifest import FitRecipe
from zsl_runtime.labels.label import Label


def nouns_and_recipe() -> tuple[list[Label], FitRecipe]:
    nouns: list[Label] = []
    kinds = defaultdict(list)
    for line in resources.files("zsl_export").joinpath("everyday_nouns.txt").read_text("utf-8").splitlines():
        if line.startswith("#"):
            continue
        line_kinds, _, names = line.rpartition(": ")
        for name in names.split(", "):
            for kind in filter(None, line_kinds.split(", ")):
                kinds[kind].append(len(nouns))
            nouns.append(Label(name, origin="the built-in nouns"))
    # Chosen on the tuning data named in docs/unknown.md. New nouns need new constants.
    recipe = FitRecipe(
        best_weight=0.35, leaders_weight=1.15, mean_weight=-0.98, offset=-10.2, leaders=32, kinds=dict(kinds)
    )
    return nouns, recipe
