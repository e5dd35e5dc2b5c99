def command() -> None:
    """List the networks that can be trained."""
    from mamip.apps.cli import show
    from mamip.models.registry import architectures

    def millions(count: int | None) -> str | None:
        return None if count is None else f"{count / 1e6:.2f} M"

    offered = [kind for kind in architectures() if kind.train or kind.family == "plug-in"]
    show.table(
        ("Name", "Family", "Backbone", "Weights", "If small"),
        ((a.name, a.family, a.backbone, millions(a.parameters), millions(a.small_parameters)) for a in offered),
        text_columns=3,
    )
