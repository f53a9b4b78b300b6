import { render, waitFor } from "@testing-library/react";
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

const SAMPLE = `# Title

Some *text* with \`code\`, ~~less~~, a [reference][1] and https://example.com/a_b. See main.py &amp; \\*this\\*.
Setext
---

3. third
   - [x] done

   \`\`\`sh
   ls

   pwd
   \`\`\`
4. fourth

> quoted\\
> twice

| a | b |
|---|--:|
| 1 | 2 |

***

[1]: https://example.org
`;

test("it draws each part of Markdown", () => {
  const page = shown(SAMPLE);
  const texts = (selector: string) => [...page.querySelectorAll(selector)].map((each) => each.textContent);
  expect(texts("em, s, p code, td.right")).toEqual(["text", "code", "less", "2"]);
  expect(texts("a")).toEqual(["reference", "https://example.com/a_b"]);
  expect(texts("ol[start='3'] :is(ul, pre)")).toEqual(["☑ done", "ls\n\npwd\n"]);
  expect(texts("blockquote br, hr")).toHaveLength(2);
  expect(page.textContent).toContain("main.py & *this*.");
});

test("a text that is streamed looks at each step as it does when it is drawn whole", () => {
  const streamed = render(<Markdown text="" />);
  for (let end = SAMPLE.length % 7; end <= SAMPLE.length; end += 7) {
    streamed.rerender(<Markdown text={SAMPLE.slice(0, end)} />);
    expect(streamed.container.innerHTML).toBe(shown(SAMPLE.slice(0, end)).innerHTML);
  }
});

test("a long text is drawn in steps, to its end", async () => {
  const text = "word ".repeat(2000).trim();
  const page = shown(text);
  expect(page.textContent.length).toBeLessThan(text.length);
  await waitFor(() => expect(page.textContent).toBe(text), { timeout: 20_000 });
});

test.each([
  ["```sh\nrm -rf /var", 1],
  ["```sh\nrm -rf /var\n", 1],
  ["```sh\nls\n``", 1],
  ["````\n```\nls\n```", 1],
  ["1. Run:\n   ```\n   rm -rf /var", 1],
  ["> ```\n> rm -rf /var", 1],
  ["Run:\n\n    rm -rf /var", 1],
  ["```sh\nls\n```", 0],
  ["```sh\nls\n\n```\n\nAnd th", 0],
])("of the cut-off text %j, %i code blocks are marked", (text, marked) => {
  const page = render(<Markdown text={text} unfinished="cut" />).container;
  expect(page.querySelectorAll("figure.cut figcaption")).toHaveLength(marked);
});
