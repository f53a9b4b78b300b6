import { beforeEach, expect, test, vi } from "vitest";
import { FakeSocket } from "../testing/FakeSocket";
import { Conversation } from "./conversation";
import { missingBefore, turnsOf } from "./transcript";

const SESSION = { type: "session", id: "s1", agent: "shop", owner: "ana", entries: [], draft: null };
const message = (seq: number, id: unknown = null) => ({ type: "message", seq, turn: seq, text: "hello", id });
const states = (chat: Conversation) => turnsOf(chat.state.transcript.entries).map(({ state }) => state);

beforeEach(() => {
  FakeSocket.install();
  sessionStorage.clear();
});

function started() {
  const chat = new Conversation("ana", null);
  chat.open();
  chat.type("hello");
  expect(FakeSocket.made).toHaveLength(0);
  chat.send("shop");
  FakeSocket.last.say(SESSION);
  return chat;
}

function reconnect(session: object) {
  FakeSocket.last.hangUp();
  vi.advanceTimersByTime(500);
  FakeSocket.last.say({ ...SESSION, ...session });
}

test("a message is sent again under its id until the server has it", () => {
  const chat = started();
  const [sent] = FakeSocket.last.sent;
  reconnect({});
  expect(FakeSocket.last.url).toContain("session=s1");
  expect(FakeSocket.last.sent).toEqual([sent]);
  reconnect({ entries: [message(1, sent?.id)] });
  expect([FakeSocket.last.sent, chat.state.outbox]).toEqual([[], []]);
});

test("a refused message goes back into the draft, beside what was typed since", () => {
  const chat = started();
  chat.type("more");
  FakeSocket.last.say({ type: "error", code: "too_many", text: "wait", id: FakeSocket.last.sent[0]?.id });
  expect(chat.state).toMatchObject({ draft: "hello\n\nmore", outbox: [], refusal: { text: "wait" } });
});

test("the draft and unsent messages outlive the page, and stay with their own chat", () => {
  started().type("half");
  expect(new Conversation("ana", "s1").state).toMatchObject({ draft: "half", outbox: [{ text: "hello" }] });
  expect(new Conversation("ana", null).state).toMatchObject({ draft: "", outbox: [] });
});

test("a reply that a reconnect interrupts is neither lost nor doubled", () => {
  const chat = started();
  const part = { part: "p", speaker: "shop" };
  FakeSocket.last.say({ type: "token", ...part, text: "One " });
  reconnect({ entries: [message(1)], draft: { ...part, text: "One two " } });
  FakeSocket.last.say({ type: "token", ...part, text: "three" });
  vi.advanceTimersByTime(100);
  expect(chat.state.transcript.streaming).toEqual([{ ...part, text: "One two three" }]);
  const reply = { type: "reply", seq: 2, turn: 1, ...part, text: "One two three" };
  FakeSocket.last.say({ type: "session", id: "s1", entries: [message(1), reply] });
  expect(chat.state.transcript).toEqual({ entries: [message(1), reply], streaming: [], retry: null });
});

test("a question is open until it is answered, and a gap in the transcript is found", () => {
  const chat = started();
  FakeSocket.last.say(message(1));
  reconnect({ entries: [message(7), { type: "question", seq: 8, turn: 7, text: "Which?" }] });
  expect(states(chat)).toEqual(["ended", "asking"]);
  expect(missingBefore(chat.state.transcript)).toBe(7);
  FakeSocket.last.say({ ...message(9), turn: 7 });
  expect(states(chat)).toEqual(["ended", "working"]);
});

test("a message sent during a reply stands after that reply, and is worked on once it ends", () => {
  const chat = started();
  for (const frame of [message(1), message(2), { type: "reply", seq: 3, turn: 1 }])
    FakeSocket.last.say(frame);
  expect(states(chat)).toEqual(["working", "queued"]);
  FakeSocket.last.say({ type: "done", seq: 4, turn: 1 });
  expect(states(chat)).toEqual(["ended", "working"]);
  const turns = turnsOf(chat.state.transcript.entries);
  expect(turns.flatMap(({ entries }) => entries.map(({ seq }) => seq))).toEqual([1, 3, 4, 2]);
});

test("the tab's next user gets nothing that the earlier one left unsent", () => {
  started().type("half");
  expect(new Conversation("ben", "s1").state).toMatchObject({ draft: "", outbox: [] });
  expect(JSON.stringify({ ...sessionStorage })).not.toContain("half");
});

test("nothing is sent through a socket that belongs to someone else", () => {
  const chat = new Conversation("ana", null);
  chat.type("hello");
  chat.send("shop");
  FakeSocket.last.say({ ...SESSION, owner: "ben" });
  expect(FakeSocket.last.sent).toEqual([]);
  expect(chat.state).toMatchObject({ id: null, draft: "hello", link: "closed" });
});
