import { expect, test } from "vitest";
import { plainError, splitThought } from "./wording";

test.each([
  ["<think>Hm.\n```</think># Done", "Hm.\n```", "# Done"],
  ["\n\n<think>Hm, and", "Hm, and", ""],
  ["Hm.\n</think>\n\nDone", "Hm.", "\nDone"],
  ["The tag `<think>` ends in `</think>`.", "", "The tag `<think>` ends in `</think>`."],
  ["```\n</think>\n```", "", "```\n</think>\n```"],
])("the reasoning in %j is set apart", (reply, thought, text) => {
  expect(splitThought(reply)).toEqual({ thought, text });
});

test.each([
  [
    "the model server answered 502: <html> <head><title>502 Bad Gateway</title></head> <bo (tries: 3)",
    "the model server answered 502: a web page (“502 Bad Gateway”) came in place of a reply (tries: 3)",
  ],
  [
    "it timed out (max_api_calls_per_day allows no further try)",
    "it timed out (today’s limit on model requests allows no further try)",
  ],
  ["openai answered 400: max_tokens is too large", "openai answered 400: max_tokens is too large"],
])("the error %j is said plainly", (text, plain) => {
  expect(plainError(text)).toBe(plain);
});

test("a budget is named in words", () => {
  const plain = plainError("The model's budget (max_tokens_per_day) is used up.", "budget");
  expect(plain).toContain("has reached today’s limit on tokens. It starts again");
});
