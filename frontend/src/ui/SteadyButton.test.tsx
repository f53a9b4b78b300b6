import { act, fireEvent, render, screen } from "@testing-library/react";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { SteadyButton } from "./SteadyButton";

beforeEach(() => {
  vi.useFakeTimers();
  vi.advanceTimersByTime(1); // React replaces an event's time stamp of 0 with `Date.now()`
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

function show() {
  const taken = vi.fn();
  const { container } = render(<SteadyButton onClick={taken}>Approve</SteadyButton>);
  const button = screen.getByText("Approve");
  const send = (type: string, detail = 1) => {
    const event = new MouseEvent(type, { bubbles: true, detail });
    fireEvent(button, Object.defineProperty(event, "timeStamp", { value: performance.now() }));
  };
  const moveTo = (y: number) => {
    button.getBoundingClientRect = () => new DOMRect(0, y, 0, 0);
  };
  return { taken, container, send, moveTo };
}

const aSecondPasses = () => act(() => void vi.advanceTimersByTime(1000));

test("a new button takes a key at once, and a click only once it has stood still", () => {
  const { taken, send } = show();
  send("click");
  expect(taken).toHaveBeenCalledTimes(0);
  send("click", 0);
  expect(taken).toHaveBeenCalledTimes(1);
  aSecondPasses();
  send("click");
  expect(taken).toHaveBeenCalledTimes(2);
});

test("a press that began too early does not count, nor does the rest of a double-click", () => {
  const { taken, send } = show();
  send("pointerdown");
  aSecondPasses();
  send("click");
  send("click", 2);
  expect(taken).not.toHaveBeenCalled();
});

test("a move holds the button, but scrolling does not", () => {
  const { taken, container, send, moveTo } = show();
  aSecondPasses();
  container.scrollTop = 100;
  moveTo(-100);
  send("click");
  expect(taken).toHaveBeenCalledTimes(1);
  moveTo(-50);
  send("click");
  expect(taken).toHaveBeenCalledTimes(1);
});

test("a page that scrolls because it got shorter holds the button", () => {
  const { taken, container, send, moveTo } = show();
  aSecondPasses();
  vi.spyOn(container, "scrollHeight", "get").mockReturnValue(500);
  container.scrollTop = 100;
  moveTo(-100);
  send("click");
  expect(taken).not.toHaveBeenCalled();
});
