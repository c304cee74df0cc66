"""Using the page as a reader does."""

import re

import pytest
from playwright.sync_api import expect

expect.set_options(timeout=30_000)

FLAME_ROW, BUSY_HEIGHT, STACK_ROW = 21, 36, 17
LAPTOP = {"width": 1280, "height": 720}


def settle(page):
    for _ in range(3):
        page.evaluate("new Promise(requestAnimationFrame)")


def point(canvas, share, y):
    canvas.scroll_into_view_if_needed()
    settle(canvas.page)
    box = canvas.bounding_box()
    return box["x"] + share * box["width"], box["y"] + y


def tooltip(canvas, share, y):
    canvas.page.mouse.move(*point(canvas, share, y))
    return canvas.page.locator(".tooltip:visible")


def flame_tip(page, share, row):
    return tooltip(page.locator(".flame-canvas"), share, (row + 0.5) * FLAME_ROW)


def track(page, group, index=0):
    return page.locator(f".tracks-{group} canvas").nth(index)


def drag(canvas, start_share, end_share):
    mouse = canvas.page.mouse
    mouse.move(*point(canvas, start_share, 10))
    mouse.down()
    mouse.move(*point(canvas, end_share, 10), steps=3)
    mouse.up()


def shown_ms(page):
    settle(page)
    bounds = re.findall(r"([\d.]+) (m?s)", page.locator(".flame-caption").inner_text())
    return pytest.approx([float(n) * (1000 if unit == "s" else 1) for n, unit in bounds], abs=6)


def pixel(canvas, share, y):
    read = """(canvas, [share, y]) =>
        [...canvas.getContext("2d").getImageData(share * canvas.width, y, 1, 1).data]"""
    return canvas.evaluate(read, [share, y])[:3]
