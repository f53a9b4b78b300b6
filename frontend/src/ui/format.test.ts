import { expect, test } from "vitest";
import { serverNow, setServerTime } from "./clock";
import { duration, relative } from "./format";

test("a duration keeps a second unit only while the first is small", () => {
  expect([-3, 59.6, 125, 3599, 3660, 900_000].map(duration)).toEqual([
    "0 s",
    "1 min",
    "2 min 5 s",
    "59 min",
    "1 h 1 min",
    "10 d",
  ]);
});

test("a time is told from now", () => {
  expect([1001, 870, 1600].map((at) => relative(at, 1000))).toEqual(["just now", "2 min ago", "in 10 min"]);
});

test("the clock follows the server's, not the device's", () => {
  setServerTime(5000);
  expect(Math.abs(serverNow() - 5000)).toBeLessThan(30);
});
