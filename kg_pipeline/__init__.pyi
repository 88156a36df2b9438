# The public names, for type checkers and for the lazy imports of __init__.py.

from .ablation.loop import Loop as Loop
from .ablation.loop import close_loop as close_loop
from .ablation.study import Study as Study
from .ablation.study import ablate as ablate
from .api.run_loading import load_run as load_run
from .kb import KnowledgeBase as KnowledgeBase
from .kb import load as load
from .kb.subgraphs.paths import GraphPath as GraphPath
from .kb.subgraphs.subgraph import Subgraph as Subgraph
from .kge.evaluation import Evaluation as Evaluation
from .kge.run import EmbeddingRun as EmbeddingRun
from .kge.training import train as train
from .qa.answer import Answer as Answer
from .qa.evaluation import QAEvaluation as QAEvaluation
from .qa.run import QARun as QARun
from .qa.training import train_qa as train_qa
from .qg.evaluation.result import QGEvaluation as QGEvaluation
from .qg.run import QGRun as QGRun
from .qg.training import train_qg as train_qg
from .questions.loading import read_questions as read_questions
from .utils.errors import DivergenceError as DivergenceError
from .utils.errors import InputError as InputError
from .visualization.plots.plot import Plot as Plot
