"""The `raydg` command. Commands import heavy libraries only once they run."""

from raydg.cli import cache, data, style
from raydg.cli.best import best
from raydg.cli.compare import compare
from raydg.cli.dashboard import dashboard
from raydg.cli.plan import plan
from raydg.cli.predict import predict
from raydg.cli.report import report
from raydg.cli.running import plain_app, run_app
from raydg.cli.search import search
from raydg.cli.status import status
from raydg.cli.stop import stop
from raydg.cli.submit import submit
from raydg.cli.table import table
from raydg.cli.train import train

app = plain_app("Hyperparameter search for domain generalisation.")
for command in (
    *(search, plan, submit, stop, status, train),
    *(table, best, compare, report, predict, dashboard),
):
    app.command()(command)
app.add_typer(data.app, name="data")
app.add_typer(cache.app, name="cache")
app.add_typer(style.app, name="style")


def main() -> None:
    run_app(app, "raydg")
