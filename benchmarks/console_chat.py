"""Replies of 40 kB in Chromium: the main thread's longest task while one streams, and when it is opened from history.

The long-task observer reports tasks of 50 ms and more. The window is a phone's, where text takes the most lines.
"""

import sys
import time

from benchmarks.report import Report
from tests.console.pages import PHONE
from tests.harness.served import Served
from tests.providers.script import Reply
from tests.providers.server import ModelServer
from tests.servers.browser import run_browser
from tests.servers.process import scratch_folder

SIZE, SECONDS_A_WORD, LONGEST_MS = 40_000, 0.002, 100
END = "That is all."
OBSERVE = """
window.longTasks = [];
new PerformanceObserver((list) => longTasks.push(...list.getEntries().map((task) => task.duration)))
    .observe({type: "longtask"});
"""
# Playwright's own locators would search the whole page on its main thread, and be measured too.
DRAWN = f"""() => document.querySelector("[role=log][aria-busy=false] .markdown > :last-child")
    ?.textContent.endsWith("{END}")"""
TWO_FRAMES = (
    "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"
)
BLOCK = "new Promise((done) => setTimeout(() => { for (const end = Date.now() + 150; Date.now() < end;); done() }))"


def repeat(pattern, size):
    text, number = "", 0
    while len(text) < size:
        text += pattern.format(number := number + 1)
    return text


def prose(size, between="\n\n"):
    return repeat(
        "Pod `web-{0}` was **restarted** after {0} failed probes, see [the log](https://example.com/{0})."
        + between,
        size,
    )


def items(size):
    return repeat("- Check `db-{0}`: its *lag* is {0} s\n", size)


def table(size):
    return "| Pod | State | Restarts | Note |\n|---|---|--:|---|\n" + repeat(
        "| `web-{0}` | **Ready** | {0} | Out of memory |\n", size
    )


def code(size):
    return "```sh\n" + repeat("kubectl -n shop rollout restart deployment/web-{0}\n", size) + "```\n"


REPLIES = {
    "prose, lists, tables and code": "\n\n".join(part(SIZE // 8) for part in (prose, items, table, code) * 2),
    "one code block": code(SIZE),
    "one paragraph": prose(SIZE, " "),
    "one list": items(SIZE),
    "one table": table(SIZE),
}


def longest_task(page):
    """Since the last call, in milliseconds."""
    page.evaluate(TWO_FRAMES)
    return max(page.evaluate("longTasks.splice(0)"), default=0)


def measure(report, page, what):
    page.wait_for_function(DRAWN, polling=100)
    drawn, longest = time.perf_counter(), longest_task(page)
    value = f"{longest:.0f} ms" if longest else "under 50 ms"
    report.target(f"{what}: longest task", value, f"{LONGEST_MS} ms", longest <= LONGEST_MS)
    return drawn


def main():
    report = Report()
    with ModelServer() as model, scratch_folder("bench") as folder:
        spec = {"agent": {"name": "shop"}, "decide": {"llm": model.llm()}, "chat": {"remember": False}}
        with Served([spec], folder) as served, run_browser() as browser:
            page = browser.new_page(viewport=PHONE)
            page.set_default_timeout(90_000)
            page.add_init_script(OBSERVE)
            for name, text in REPLIES.items():
                print(f"{name}: {len(text) / 1000:.0f} kB")
                model.script(Reply(f"{text}\n\n{END}", delay=SECONDS_A_WORD))
                page.goto(f"{served.url}/console/chat")
                page.get_by_text("Ask shop").wait_for()
                page.get_by_label("Message").fill(name)
                page.evaluate(BLOCK)
                assert longest_task(page) >= 140, "the observer missed a long task"
                page.keyboard.press("Enter")
                measure(report, page, "streamed")
                streamed = page.inner_html(".markdown")

                page.goto(f"{served.url}/console/chat?view=history")
                page.get_by_role("link", name=name).focus()
                longest_task(page)
                started = time.perf_counter()
                page.keyboard.press("Enter")
                drawn = measure(report, page, "opened from history")
                report.figure("opened from history: all drawn after", f"{drawn - started:.2f} s")
                assert page.inner_html(".markdown") == streamed
    return bool(report.missed)


if __name__ == "__main__":
    sys.exit(main())
