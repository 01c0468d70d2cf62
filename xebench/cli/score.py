"""xebench score"""

from dataclasses import asdict
from pathlib import Path

import click

from xebench.cli.output import Output, with_output
from xebench.tasks.scoring import judge_file


@click.command()
@click.option("--mcap", required=True, type=Path, metavar="FILE", help="A trial's recording.")
@click.option("--task", help="The task. By default, the one that the file names.")
@with_output
def command(out: Output, mcap: Path, task: str | None) -> None:
    scorer = judge_file(mcap, task)
    score = scorer.score()
    out.document({"task": scorer.task.id, **asdict(score)})
    verdict = "success" if score.success else f"{'invalid' if score.invalid else 'failed'}"
    title = f"{scorer.task.id}: {verdict}" + ("" if score.success else f" ({score.reason})")
    out.table(["Metric", "Value"], score.metrics.items(), title)
