"""How much a node may keep in memory. Both limits lie far above real use."""

MAX_STEPS = 1000
MAX_BYTES = 4 * 2**30


def check_bytes(size: int, what: str, remedy: str) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{what} would take {size / 2**30:.1f} GiB, above the limit of "
            f"{MAX_BYTES // 2**30} GiB. {remedy}"
        )
