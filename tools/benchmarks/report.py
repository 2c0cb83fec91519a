"""Markdown tables on standard output."""

from collections.abc import Iterable, Sequence

from torch import Tensor


def table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[object]], note: str = ""
) -> None:
    """Print each row as it arrives, since a row can take minutes."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    if note:
        print(f"\n{note}", flush=True)


def mean_and_error(values: Tensor) -> tuple[float, float]:
    return values.mean().item(), (values.std() / len(values) ** 0.5).item()


def estimate(values: Tensor, digits: int = 2) -> str:
    """The mean and its standard error, which a lone value lacks."""
    if len(values) == 1:
        return f"{values.item():.{digits}f}"
    return " ± ".join(f"{number:.{digits}f}" for number in mean_and_error(values))


def difference(values: Tensor, baseline: Tensor, digits: int = 3) -> str:
    """Paired, item by item. Within two standard errors, it is not called a difference."""
    mean, error = mean_and_error(values - baseline)
    if abs(mean) > 2 * error:
        return f"{mean:+.{digits}f} ± {error:.{digits}f}"
    return "no difference detected"
