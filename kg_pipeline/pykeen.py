"""The models, training loop and evaluator, for use inside `pykeen.pipeline`.

Importing this module registers them with PyKEEN as `fusedtranse`, `fusedtransh`, `fusedtransr` and `fused`, the
names under which `hpo_pipeline` saves them.
"""

from pykeen.evaluation import evaluator_resolver
from pykeen.models import model_resolver
from pykeen.training import training_loop_resolver

from embeddings.models import TransE, TransH, TransR
from embeddings.pykeen_adapters.evaluator import FusedEvaluator
from embeddings.pykeen_adapters.training_loop import FusedTrainingLoop

__all__ = ["FusedEvaluator", "FusedTrainingLoop", "TransE", "TransH", "TransR"]

for _model_class in (TransE, TransH, TransR):
    model_resolver.register(_model_class, raise_on_conflict=False)
training_loop_resolver.register(FusedTrainingLoop, raise_on_conflict=False)
evaluator_resolver.register(FusedEvaluator, raise_on_conflict=False)
