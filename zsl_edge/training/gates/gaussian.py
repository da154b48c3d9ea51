"""The Gaussian gate (Socher et al. 2013): an image is novel where no seen class's Gaussian is dense."""

from torch import Tensor

from zsl_edge.training.core.task import Task
from zsl_edge.training.core.tensors import shrunk_means, to_array
from zsl_edge.training.gates import Gate, GateSpace
from zsl_edge.training.methods import Model
from zsl_runtime.bundle.manifest import GAUSSIAN, HEAD

# A class's variance counts as much as the common one once it has this many images.
_PRIOR_IMAGES = 30


class Method(Gate):
    """Measures in the method's semantic space if it offers one, as cross-modal transfer does."""

    detector, can_read_head = GAUSSIAN, True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.columns = model.semantic_size if model.shape.gate_reads == HEAD else 0
        self.space = None if self.columns else GateSpace(model.shape)

    def forward(self, vectors: Tensor) -> Tensor:
        placed: Tensor = self.space(vectors) if self.space else vectors[:, : self.columns]
        return placed

    def fit(self, task: Task, model: Model) -> None:
        if self.space:
            self.space.fit(task)
        points = self.vectors(task.features, model)
        # In the semantic space they lie around the word vectors, as in the paper.
        means = task.class_means(points) if self.space else self(model.embed_classes(task.descriptions))
        squared = (points - means[task.targets]).square().mean(dim=1)
        variances = shrunk_means(squared, task.targets, len(means), _PRIOR_IMAGES)
        self.arrays = {"means": to_array(means), "variances": to_array(variances)}
