"""This module puts a warning at the top of a stored page, whichever release wrote it."""

import re
from html import escape

_STYLE = "margin: 0; padding: 6px 10px; background: #a31515; color: #fff"


def with_banner(page: str, text: str) -> str:
    """Add a banner with this text to the page, unless the page has it already."""
    banner = f'<p class="banner" role="alert" style="{_STYLE}">{escape(text)}</p>'
    return page if banner in page else re.sub("<body[^>]*>", lambda tag: tag[0] + banner, page, count=1)
