import { QueryObserver } from "@tanstack/react-query";
import { expect, test, vi } from "vitest";
import { makeClient } from "./queries";
import { refresherOf } from "./refresh";

test("a storm of events during a read costs one more read, which sees the last of them", async () => {
  vi.useFakeTimers();
  const client = makeClient();
  let version = 0;
  const read = vi.fn(() => new Promise((resolve) => setTimeout(resolve, 1000, version)));
  const stop = new QueryObserver(client, { queryKey: ["run", "a"], queryFn: read }).subscribe(() => {});
  const refresh = refresherOf(client);
  while (++version < 500) refresh("run/a");
  await vi.advanceTimersByTimeAsync(5000);
  refresh("run/b");
  await vi.advanceTimersByTimeAsync(5000);
  expect(client.getQueryData(["run", "a"])).toBe(500);
  expect(read).toHaveBeenCalledTimes(2);
  stop();
});
