"""What one training run was asked to do."""

from dataclasses import dataclass
from pathlib import Path

from mammography.findings import TaskName
from models.cards import Card, new_version
from models.datasets.examples import DatasetError
from models.runtime import Runtime


@dataclass(frozen=True)
class Run:
    data: Path
    out: Path
    work: Path  # checkpoints, curves and prepared images
    runtime: Runtime
    architecture: str
    steps: int
    seed: int = 0
    start: Path | None = None  # the model to fine-tune
    labels: Path | None = None
    name: str | None = None

    @property
    def cache(self) -> Path:
        return self.work / "cache"

    def folder(self, task: str) -> Path:
        """Return the folder for its checkpoints, unless another run's are there."""
        folder = self.work / task / self.architecture
        asked = (
            f"{self.steps} steps, seed {self.seed}, data {self.data.resolve()}, labels {self.labels}, "
            f"from {self.start}\n"
        )
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        record = folder / "run.txt"
        if record.exists() and record.read_text() != asked:
            raise DatasetError(
                f"{folder} holds another run ({record.read_text().strip()}). Repeat its options, or name a new --work."
            )
        record.write_text(asked)
        return folder

    def card(self, task: TaskName, settings: dict[str, float], data: str, credit: str, limits: list[str]) -> Card:
        return Card(
            task=task,
            name=self.name or f"{task}-{self.architecture}",
            version=new_version(),
            architecture=self.architecture,
            trained_steps=self.steps,
            command=(
                f"python -m models train {task} --architecture {self.architecture} --steps {self.steps} --seed "
                f"{self.seed}{' --start MODEL' if self.start else ''}"
            ),
            data=data,
            credit=credit,
            settings=settings,
            limits=["AI suggestion, research use. Not a medical device.", *limits],
        )
