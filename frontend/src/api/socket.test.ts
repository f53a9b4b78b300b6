import { beforeEach, expect, test, vi } from "vitest";
import { FakeSocket } from "../testing/FakeSocket";
import { backOff, Socket } from "./socket";
import { setToken } from "./token";

const open = () => new Socket({ path: () => "/ws/agent", onFrame: () => {}, onLink: () => {} });
beforeEach(FakeSocket.install);

test("the back-off doubles up to ten seconds", () => {
  expect([0, 1, 2, 5, 2000].map((failures) => backOff(failures, 1))).toEqual([
    500, 1000, 2000, 10_000, 10_000,
  ]);
});

test("the token is offered as a subprotocol, and is not in the address", () => {
  setToken("s3cret???>>", false);
  open().close();
  expect(FakeSocket.last.protocols).toEqual(["standwatch", "bearer.czNjcmV0Pz8_Pj4"]);
  expect(FakeSocket.last.url).toMatch(/^ws:\/\/[^/]+\/ws\/agent$/);
});

test("a lost socket is replaced, unless the server says that its session is gone", () => {
  open();
  FakeSocket.last.hangUp();
  vi.advanceTimersByTime(500);
  expect(FakeSocket.made).toHaveLength(2);
  FakeSocket.last.hangUp(4404);
  vi.advanceTimersByTime(60_000);
  expect(FakeSocket.made).toHaveLength(2);
});

test("a quiet socket is pinged, and replaced once it does not answer", () => {
  const socket = open();
  FakeSocket.last.say({ type: "run" });
  vi.advanceTimersByTime(15_000);
  expect(FakeSocket.last.sent).toEqual([{ type: "ping" }]);
  FakeSocket.last.say({ type: "pong" });
  vi.advanceTimersByTime(19_000);
  expect(FakeSocket.made).toHaveLength(1);
  vi.advanceTimersByTime(2000);
  expect(FakeSocket.made).toHaveLength(2);
  socket.close();
});
