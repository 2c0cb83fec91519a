"""Markdown tables on standard output."""

from collections.abc import Iterable, Sequence

from torch import Tensor


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print each row as it arrives, since a row can take minutes."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def mean_and_error(values: Tensor) -> tuple[float, float]:
    return values.mean().item(), (values.std() / len(values) ** 0.5).item()


def estimate(values: Tensor, digits: int = 2) -> str:
    """The mean and its standard error."""
    return " ± ".join(f"{number:.{digits}f}" for number in mean_and_error(values))
