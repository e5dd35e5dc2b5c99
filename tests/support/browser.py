"""A reader at a report."""

from urllib.parse import urlparse

import numpy as np

from mamip import Region


def new_page(browser, size=(1400, 900)):
    """With the list in which its faults gather. A request to anywhere but the disk or loopback is one."""
    page, faults = browser.new_context(viewport=dict(zip(("width", "height"), size))).new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: dialog.accept())

    def check(url):
        if urlparse(url).scheme not in ("file", "data", "blob") and urlparse(url).hostname != "127.0.0.1":
            faults.append(url)

    page.on("request", lambda request: check(request.url))
    return page, faults


def show(page, place):
    page.goto(place if isinstance(place, str) else (place / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]")


def on_screen(page, pane, point_mm):
    """Where the page shows a point."""
    return page.evaluate(
        """([id, mm]) => {
            drawNow();
            const { left, top } = $(id).getBoundingClientRect();
            const [x, y] = panes.find((pane) => pane.id === id).toScreen(transformed(data.inverse, mm));
            return [left + x, top + y];
        }""",
        [pane, [float(mm) for mm in point_mm]],
    )


def click(page, pane, point_mm):
    page.mouse.click(*on_screen(page, pane, point_mm))


def drag(page, pane, from_mm, to_mm):
    page.mouse.move(*on_screen(page, pane, from_mm))
    page.mouse.down()
    page.mouse.move(*on_screen(page, pane, to_mm), steps=3)
    page.mouse.up()


def choose(page, number, *keys):
    page.click(f"tr[data-id='{number}'] td")
    for key in keys:
        page.keyboard.press(key)


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    return download.value.path()


def outlines(page, grid):
    """Of the lesions that count, by id."""
    runs = page.evaluate("lesionsOf(view.read).map((f) => [f.id, runsOf(f.voxels)])")
    return {number: Region.of_runs(grid, own) for number, own in runs}


def picture(page, pane):
    """(rows, columns, 3), as it is on the screen."""
    width, values = page.evaluate(
        """(id) => {
            drawNow();
            const { width, height } = $(id), bytes = $(id).getContext("2d").getImageData(0, 0, width, height).data;
            return [width, Array.from(bytes, (byte) => String.fromCharCode(byte + 256)).join("")];
        }""",
        pane,
    )
    return (np.frombuffer(values.encode("utf-16-le"), "<u2").astype(int) - 256).reshape(-1, width, 4)[..., :3]
