"""What every page of the console must pass."""

import os
from pathlib import Path

AXE = Path(__file__).parents[2] / "frontend/node_modules/axe-core/axe.min.js"
PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 800}
_VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations.map(
    ({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`)"""


def check_page(page, name):
    """At both widths, the page as it stands is no wider than the window, and passes axe.

    Each width takes one theme, since a theme changes colours alone. With STANDWATCH_SCREENSHOTS set to a folder, it
    checks and photographs both themes at both widths.
    """
    folder, before = os.environ.get("STANDWATCH_SCREENSHOTS"), page.viewport_size
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    views = [(PHONE, "dark"), (DESKTOP, "light")] + [(PHONE, "light"), (DESKTOP, "dark")] * bool(folder)
    for size, theme in views:
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=theme)
        if folder:
            page.screenshot(path=Path(folder, f"{name}-{size['width']}-{theme}.png"), full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], (name, size)
        assert page.evaluate(_VIOLATIONS) == [], (name, size, theme)
    page.set_viewport_size(before)
    page.emulate_media(color_scheme="light")
