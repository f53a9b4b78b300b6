import { beforeEach, expect, test, vi } from "vitest";
import { FakeSocket } from "../testing/FakeSocket";
import { Conversation } from "./conversation";
import { missingBefore, openQuestion } from "./transcript";

const SESSION = { type: "session", id: "s1", agent: "shop", entries: [], busy: false, draft: null };
const message = (seq: number, id: unknown = null) => ({ type: "message", seq, text: "hello", id });

beforeEach(() => {
  FakeSocket.install();
  sessionStorage.clear();
});

function started() {
  const chat = new Conversation(null);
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
  expect(new Conversation("s1").state).toMatchObject({ draft: "half", outbox: [{ text: "hello" }] });
  expect(new Conversation(null).state).toMatchObject({ draft: "", outbox: [] });
});

test("a reply that a reconnect interrupts is neither lost nor doubled", () => {
  const chat = started();
  const part = { part: "p", speaker: "shop" };
  FakeSocket.last.say({ type: "token", ...part, text: "One " });
  reconnect({ entries: [message(1)], busy: true, draft: { ...part, text: "One two " } });
  FakeSocket.last.say({ type: "token", ...part, text: "three" });
  expect(chat.state.transcript.streaming).toEqual([{ ...part, text: "One two three" }]);
  const reply = { type: "reply", seq: 2, ...part, text: "One two three" };
  FakeSocket.last.say({ type: "session", id: "s1", entries: [message(1), reply] });
  expect(chat.state.transcript).toEqual({ entries: [message(1), reply], streaming: [], busy: true });
});

test("a question is open until it is answered, and a gap in the transcript is found", () => {
  const chat = started();
  FakeSocket.last.say(message(1));
  reconnect({ entries: [message(7), { type: "question", seq: 8, text: "Which?" }] });
  expect(openQuestion(chat.state.transcript)?.seq).toBe(8);
  expect(missingBefore(chat.state.transcript)).toBe(7);
  FakeSocket.last.say(message(9));
  expect(openQuestion(chat.state.transcript)).toBeNull();
});
