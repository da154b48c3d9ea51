"""The LoOP gate: an image is novel if it is farther from its neighbours than they are from theirs."""

from torch import Tensor

from zsl_edge.training.core.task import Task
from zsl_edge.training.core.tensors import to_array
from zsl_edge.training.gates import Gate, GateSpace
from zsl_edge.training.methods import Model
from zsl_runtime.bundle.manifest import LOOP
from zsl_runtime.heads.loop import fit_loop

_NEIGHBOURS, _FEWEST_NEIGHBOURS = 20, 3


class Method(Gate):
    detector = LOOP

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.space = GateSpace(model.shape)

    def forward(self, features: Tensor) -> Tensor:
        placed: Tensor = self.space(features)
        return placed

    def fit(self, task: Task, model: Model) -> None:
        self.space.fit(task)
        # More neighbours than a class has images would measure the distance to other classes.
        classmates = len(task.targets) // len(task.descriptions) - 1
        neighbours = min(_NEIGHBOURS, max(classmates, _FEWEST_NEIGHBOURS))
        self.arrays = fit_loop(to_array(self(task.features)), neighbours)
