import { render } from "@testing-library/react";
import { expect, test } from "vitest";
import { Markdown } from "./Markdown";

const shown = (text: string) => render(<Markdown text={text} />).container;

test.each([
  "<script>alert(1)</script>",
  "so <img src=x onerror=alert(1)> it is",
  "[click](javascript:alert(1))",
  "[click](JaVaScRiPt:alert(1))",
  "[click](data:text/html,hello)",
  "[click](//example.com)",
  "[click](/agent/halt)",
  "![pixel](https://example.com/pixel.png)",
])("%s shows as it was written", (text) => {
  const page = shown(text);
  expect(page.textContent).toBe(text);
  expect(page.querySelector("script, img, a")).toBeNull();
});

test("a reference makes neither an image nor a script link", () => {
  const page = shown(
    "![a][1] [b][2] <javascript:alert(1)>\n\n[1]: https://example.com/a.png\n[2]: javascript:alert(1)",
  );
  expect(page.querySelector("img, a")).toBeNull();
});

test("a web link says where it really leads", () => {
  const page = shown("[the runbook](https://wiki.example.com@other.example.org/x)");
  expect(page.textContent).toBe("the runbook (other.example.org)");
  expect(page.querySelector("a")?.rel).toContain("noreferrer");
});
