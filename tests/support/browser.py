"""A reader at a report."""

from contextlib import contextmanager
from urllib.parse import urlparse

import numpy as np

from mamip import Region


def new_page(browser, size=(1400, 900)):
    """With the list in which its tabs' faults gather. A request to anywhere but the disk or loopback is one."""
    context, faults = browser.new_context(viewport=dict(zip(("width", "height"), size))), []

    def check_request(request):
        address = urlparse(request.url)
        if address.scheme not in ("file", "data", "blob") and address.hostname != "127.0.0.1":
            faults.append(request.url)

    def check_message(message):
        """A page keeps trying to reach a server that has stopped, which is no fault."""
        is_poll = "ERR_CONNECTION" in message.text and "/.mamip/" in message.location.get("url", "")
        if message.type == "error" and not is_poll and "ws://127.0.0.1" not in message.text:
            faults.append(message.text)

    def watch(page):
        page.on("console", check_message)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", check_request)
        page.on("dialog", lambda dialog: dialog.accept())

    context.on("page", watch)
    return context.new_page(), faults


def show(page, place):
    page.goto(place if isinstance(place, str) else (place / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]", timeout=90_000)
    return page


def another_tab(page):
    return show(page.context.new_page(), page.url)


def answered(page):
    """Wait until Python has answered all that the reader has done in a scan's page."""
    is_idle = "() => !station.review.isAtRisk && !station.turns.isHeld && !station.texts.unkept.length"
    page.wait_for_function(is_idle, polling=10, timeout=90_000)


@contextmanager
def slow_python(page):
    """Hold back the page's requests, so that the reader acts before any answer. Gives a function that lists them."""
    page.evaluate(
        """() => {
            const { send } = WebSocket.prototype, held = (window.held = []);
            WebSocket.prototype.send = function (text) { held.push([this, text]); };
            window.release = () => {
                WebSocket.prototype.send = send;
                for (const [socket, text] of held) socket.send(text);
            };
        }"""
    )
    yield lambda: page.evaluate("held.map(([, text]) => JSON.parse(text))")
    page.evaluate("release()")


def statuses(page):
    return page.locator("#rows td:nth-child(2)").all_text_contents()


_CUT_OFF = """() => {
    const parts = "header, header *, nav, nav *, main :is(.row, button, select, table, tr, th, td, #list, #summary)";
    const shown = [...document.querySelectorAll(parts)].filter((part) => part.checkVisibility());
    const overflows = (part) => !part.matches("select") && part.clientWidth && part.scrollWidth > part.clientWidth + 1;
    const sticksOut = (part) => {
        const panel = part.closest("#list, #summary, aside, section, body");
        const [box, frame] = [part.getBoundingClientRect(), panel.getBoundingClientRect()];
        return box.width && (box.left < frame.left - 1 || box.right > Math.min(frame.right, innerWidth) + 1);
    };
    const page = document.documentElement;
    const scrolls = page.scrollWidth > innerWidth || page.scrollHeight > innerHeight ? ["the page"] : [];
    const cut = shown.filter((part) => overflows(part) || sticksOut(part));
    return [...scrolls, ...cut.map((part) => part.outerHTML.slice(0, 80))];
}"""


def assert_nothing_is_cut_off(page):
    """No cell or control is wider than its room, or lies outside its panel, and the page itself does not scroll."""
    page.add_style_tag(content="#rows tr { content-visibility: visible !important; }")
    page.evaluate("async () => { for (let n = 0; n < 3; n++) await new Promise(requestAnimationFrame); }")
    cut_off = page.evaluate(_CUT_OFF)
    assert not cut_off, cut_off


def on_screen(page, pane, point_mm):
    """Where the page shows a point."""
    return page.evaluate(
        """([id, mm]) => {
            const viewers = (window.comparing?.allScans ?? [station]).map(({ viewer }) => viewer);
            const viewer = viewers.find(({ panes }) => panes.some((pane) => pane.id === id));
            const [pane, voxel] = [viewer.panes.find((pane) => pane.id === id), viewer.grid.toIndex(mm)];
            pane.resize();
            const [{ left, top }, [x, y]] = [pane.canvas.getBoundingClientRect(), pane.toScreen(voxel)];
            return [left + x, top + y];
        }""",
        [pane, [float(mm) for mm in point_mm]],
    )


def click(page, pane, point_mm):
    page.mouse.click(*on_screen(page, pane, point_mm))


def drag(page, pane, from_mm, to_mm, release=True):
    page.mouse.move(*on_screen(page, pane, from_mm))
    page.mouse.down()
    page.mouse.move(*on_screen(page, pane, to_mm), steps=3)
    if release:
        page.mouse.up()


def choose(page, number, *keys):
    page.click(f"tr[data-id='{number}'] td")
    for key in keys:
        page.keyboard.press(key)


def write(page, field, text):
    """Type at the end of a field in the Report tab."""
    page.click("button[value=letter]")
    page.click(field)
    page.keyboard.press("End")
    page.keyboard.type(text)


def save(page):
    """Press Save in a page that `mamip open` serves, and wait until it is done."""
    page.click("#save")
    answered(page)


def saved(page):
    """Press Save in a page on disk. Returns the file that it downloads."""
    with page.expect_download() as download:
        page.click("#save")
    return download.value.path()


def outlines(page, grid):
    """The voxels that the page draws for the lesions that count, by id."""
    drawn = page.evaluate(
        """() => {
            const { grid, findings } = station.viewer;
            return findings.filter((x) => x.counts).map((x) => [x.id, grid.runsOf(grid.outlineOf(x.runs).voxels)]);
        }"""
    )
    return {number: Region.of_runs(grid, runs) for number, runs in drawn}


def colour_at(page, pane, point_mm):
    box, (x, y) = page.locator(f"#{pane}").bounding_box(), on_screen(page, pane, point_mm)
    return page.evaluate(
        """([id, x, y]) => {
            for (const { viewer } of window.comparing?.scans ?? [station]) viewer.drawNow();
            return [...document.getElementById(id).getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)];
        }""",
        [pane, x - box["x"], y - box["y"]],
    )


def picture(page, pane):
    """(rows, columns, 3), as it is on the screen."""
    width, values = page.evaluate(
        """(id) => {
            station.viewer.drawNow();
            const canvas = document.getElementById(id), { width, height } = canvas;
            const bytes = canvas.getContext("2d").getImageData(0, 0, width, height).data;
            return [width, Array.from(bytes, (byte) => String.fromCharCode(byte + 256)).join("")];
        }""",
        pane,
    )
    return (np.frombuffer(values.encode("utf-16-le"), "<u2").astype(int) - 256).reshape(-1, width, 4)[..., :3]
