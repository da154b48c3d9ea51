"""The nouns and constants that `zsl_runtime.heads.names` sets its bar by."""

from zsl_runtime.bundle.manifest import FitRecipe
from zsl_runtime.heads.nouns import everyday_nouns
from zsl_runtime.labels.label import Label


def nouns_and_recipe() -> tuple[list[Label], FitRecipe]:
    names, kinds = everyday_nouns()
    # Chosen on the tuning data named in docs/design/unknown.md. New nouns need new constants.
    recipe = FitRecipe(
        best_weight=0.35, leaders_weight=1.15, mean_weight=-0.98, offset=-10.2, leaders=32, kinds=kinds
    )
    return [Label(name, origin="the built-in nouns") for name in names], recipe
