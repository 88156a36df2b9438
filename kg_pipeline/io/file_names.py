"""Names of the files and subdirectories of runs, studies and saved graphs. They are part of the stored format."""

CHECKSUMS_FILE = "checksums.json"

# Written when a run is created.
MANIFEST_FILE = "run.json"
GRAPH_DIRECTORY = "graph"
QUESTIONS_DIRECTORY = "questions"
SKIPPED_FILE = "skipped.csv"
STAGING_DIRECTORY = ".first-files"  # holds a new run's inputs until its manifest has been written

# Written when a QA or QG run is created.
VOCABULARY_FILE = "words.json"
GRAPH_VECTORS_FILE = "vectors.safetensors"
RELATION_VECTORS_FILE = "relation-vectors.safetensors"
WORD_VECTORS_FILE = "word-vectors.safetensors"
EMBEDDINGS_DIRECTORY = "embeddings"
ENCODER_DIRECTORY = "encoder"
DECODER_DIRECTORY = "decoder"

# Written during training.
CHECKPOINTS_DIRECTORY = "checkpoints"
OPTIMIZER_STATE_FILE = "moments.safetensors"

# Written when training ends.
WEIGHTS_FILE = "weights.safetensors"
RESULTS_FILE = "metrics.json"
HISTORY_FILE = "curve.csv"
HISTORY_PLOT_FILE = "curve.png"
TEST_RANKS_FILE = "test-ranks.safetensors"
OUTPUT_FILES = (WEIGHTS_FILE, RESULTS_FILE, HISTORY_FILE, HISTORY_PLOT_FILE, TEST_RANKS_FILE)

# Written by a study.
JOBS_DIRECTORY = "cells"
JOB_RESULT_FILE = "result.json"
RESULTS_TABLE_FILE = "results.csv"
SUMMARY_TABLE_FILE = "summary.csv"
MARKDOWN_REPORT_FILE = "report.md"
LATEX_REPORT_FILE = "report.tex"
HTML_REPORT_FILE = "report.html"

# Written by `KnowledgeBase.save`.
GRAPH_MANIFEST_FILE = "kb.json"
ENTITIES_FILE = "entities.parquet"
RELATIONS_FILE = "relations.parquet"
TRIPLES_FILE = "triples.safetensors"
