"""The `kg-pipeline` command: thin wrappers over the Python API.

No module of this package imports NumPy or Polars at its top level, so that `--help` responds immediately.
"""

import atexit
import gc
import logging
import sys
from typing import Any

import click

from kg_pipeline import InputError
from kg_pipeline.cli import embeddings, graphs, qa, qg, studies
from kg_pipeline.utils.formatting import escape_control_characters

_INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT, as shells report it


class _CommandError(click.ClickException):
    """An error that the user can correct. Click prints it as one line, without a traceback."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(escape_control_characters(message))


class _ErrorHandlingGroup(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except InputError as error:
            raise _CommandError(str(error)) from error
        except BrokenPipeError:  # Click exits silently when the reader of stdout has exited
            raise
        except OSError as error:
            from kg_pipeline.io.errors import format_os_error

            raise _CommandError(" ".join([format_os_error(error), *getattr(error, "__notes__", [])])) from error
        except MemoryError as error:
            raise _CommandError("There is not enough memory. Free some, or use a smaller model or graph.") from error
        except KeyboardInterrupt:
            context.exit(_INTERRUPTED_EXIT_CODE)


class _StderrLogHandler(logging.Handler):
    """Writes log records to stderr without corrupting a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + escape_control_characters(record.getMessage()), file=sys.stderr)


@click.group(
    cls=_ErrorHandlingGroup,
    commands=[*embeddings.COMMANDS, *graphs.COMMANDS, qa.qa_group, qg.qg_group, *studies.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="kg-pipeline")
def main() -> None:
    """Train knowledge graph embeddings, and use them for link prediction, question answering and question generation.

    DATA is one or more files, a quoted pattern such as 'parts/*.csv', a directory of splits, or a data set such as
    umls, fb15k-237 or fb2m. RUN is a directory that a training command wrote.
    Results go to stdout, and progress and log messages to stderr.
    """
    logger = logging.getLogger("kg_pipeline")
    logger.handlers = [_StderrLogHandler()]
    logger.setLevel(logging.INFO)
    atexit.register(gc.freeze)  # garbage collection at exit would take a quarter of a short command's time
