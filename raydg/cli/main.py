"""The `raydg` command. Commands import heavy libraries only once they run."""

from typing import Annotated

import typer

import raydg
from raydg.cli import cache, data, style
from raydg.cli.doctor import doctor
from raydg.cli.fit import fit
from raydg.cli.models import adapt, evaluate, export, predict
from raydg.cli.plan import fetch, plan
from raydg.cli.results import audit, best, compare, dashboard, leaderboard, report, table
from raydg.cli.running import plain_app, run_app
from raydg.cli.search import search, status
from raydg.cli.submit import stop, submit
from raydg.cli.train import train

app = plain_app("Hyperparameter search for domain generalisation.")
for command in (
    *(fit, search, plan, fetch, submit, stop, status, train, doctor),
    *(table, leaderboard, best, compare, report, audit, dashboard),
    *(predict, evaluate, adapt, export),
):
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")
app.add_typer(style.app, name="style")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"raydg {raydg.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    run_app(app, "raydg")
