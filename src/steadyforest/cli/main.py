"""The `steadyforest` command: its subcommands, and how each one ends."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer

import steadyforest
from steadyforest.cli.options import with_groups
from steadyforest.present.terminal import NOTICES, checked_output, notice

# By module, the functions that are commands. This is their order in `--help`.
_COMMANDS = {
    "fit": ("demo", "fit"),
    "evaluate": ("evaluate", "explain"),
    "predict": ("predict", "export"),
    "search": ("select", "tune"),
    "effect": ("effect",),
    "audit": ("audit", "profile"),
    "retraining": ("compare", "update", "drift"),
    "unsupervised": ("cluster", "impute"),
    "compile": ("compile",),
}
_READER_GONE, _MISTAKE, _INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    NOTICES.clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("always", category=UserWarning)
        warnings.showwarning = _show_warning
        try:
            with checked_output():
                _application().main(arguments, prog_name="steadyforest")
        except SystemExit as ending:
            return int(ending.code or 0)
        except KeyboardInterrupt:
            return _INTERRUPTED
        except BrokenPipeError:
            return _READER_GONE
        except (OSError, ValueError, MemoryError) as error:
            with suppress(OSError), checked_output():
                notice(_explained(error), "Error")
    return _MISTAKE


def _application() -> Any:
    app = typer.Typer(
        help=steadyforest.__doc__,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_program)
    for module, names in _COMMANDS.items():
        for name in names:
            app.command(name)(
                with_groups(getattr(import_module(f"steadyforest.cli.{module}"), name))
            )
    return typer.main.get_command(app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steadyforest {steadyforest.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
    ] = False,
) -> None:
    pass


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    notice(str(message))


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer rows, columns or trees."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return str(error)
