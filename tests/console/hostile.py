"""Text that must stay text, wherever the console shows it."""

from playwright.sync_api import expect

STRINGS = (
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(2)>",
    "[click](javascript:alert(3))",
    '<a href="javascript:alert(4)">here</a>',
    "![pixel](http://127.0.0.1:9/pixel.png)",
)
TEXT = "\n\n".join(STRINGS)


def expect_as_text(part):
    for string in STRINGS:
        expect(part).to_contain_text(string)
    expect(part.locator("script, img, [onerror], a[href^='javascript' i]")).to_have_count(0)
