from mamip.models.registry import ARCHITECTURES


def command() -> None:
    """List what `train --arch` offers."""
    from mamip.apps.cli import show

    def millions(count: int | None) -> str | None:
        return None if count is None else f"{count / 1e6:.2f} M"

    show.table(
        ("Name", "Family", "Backbone", "Size", "Small"),
        (
            (a.name, a.family, a.backbone, millions(a.parameters), millions(a.small_parameters))
            for a in ARCHITECTURES.values()
        ),
        text_columns=3,
    )
