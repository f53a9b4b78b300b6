import { onlineManager, QueryClientProvider } from "@tanstack/react-query";
import { render, screen, waitFor } from "@testing-library/react";
import { userEvent } from "@testing-library/user-event";
import { afterEach, expect, test, vi } from "vitest";
import { makeClient } from "../api/queries";
import type { Proposal } from "../api/types";
import { CallerContext } from "../shell/caller";
import { differences } from "./diff";
import { line } from "./Plot";
import { Verdict } from "./Verdict";

afterEach(() => onlineManager.setOnline(true));

function show(role: "viewer" | "approver", step: object = {}, agents = ["*"], authenticated = true) {
  const actions = [
    { id: "a1", state: "awaiting_approval", approvals: [], approvers: 1, approve_by: [], ...step },
  ];
  const proposal = {
    id: "p1",
    agent: "pay-api",
    plan_hash: "h1",
    actions,
    halt: null,
  } as unknown as Proposal;
  const caller = { name: "oncall", role, authenticated, groups: ["payments"], grants: [{ role, agents }] };
  render(
    <QueryClientProvider client={makeClient()}>
      <CallerContext value={caller}>
        <Verdict proposal={proposal} />
      </CallerContext>
    </QueryClientProvider>,
  );
}

const enabled = () =>
  screen
    .queryAllByRole<HTMLButtonElement>("button")
    .flatMap((each) => (each.disabled ? [] : each.textContent));

async function approve() {
  const button = screen.getByText("Approve");
  await waitFor(() => expect(button.hasAttribute("aria-disabled")).toBe(false), { timeout: 20_000 });
  await userEvent.click(button);
}

const alert = async () => (await screen.findByRole("alert", {}, { timeout: 20_000 })).textContent;

test("an approval names the plan that was shown, and a refusal is told", async () => {
  const fetch = vi.fn(async (_: string, __: RequestInit) =>
    Response.json({ results: [{ id: "p1", status: "refused", detail: "the plan has changed" }] }),
  );
  vi.stubGlobal("fetch", fetch);
  show("approver");
  await userEvent.type(screen.getByLabelText("Reason"), "ok{Enter}");
  expect(fetch).not.toHaveBeenCalled();
  await approve();
  expect(await alert()).toBe("The plan has changed");
  expect(JSON.parse(`${fetch.mock.calls[0]?.[1].body}`)).toEqual({
    decision: "approve",
    reason: "ok",
    proposals: [{ id: "p1", plan_hash: "h1" }],
  });
  expect(screen.getByLabelText<HTMLInputElement>("Reason").value).toBe("ok");
});

test("an approval given offline fails at once, and is not kept for later", async () => {
  vi.stubGlobal("fetch", () => Promise.reject(new TypeError("offline")));
  onlineManager.setOnline(false);
  show("approver");
  await approve();
  expect(await alert()).toContain("does not answer");
});

test("a viewer gets no buttons", () => {
  show("viewer");
  expect(screen.queryByRole("button")).toBeNull();
});

test.each([
  ["pay-*", 2],
  ["*-api", 2],
  ["pay", 0],
  ["pay.api", 0],
])("an approver of %s gets %i buttons for pay-api", (pattern, count) => {
  show("approver", {}, [pattern]);
  expect(screen.queryAllByRole("button")).toHaveLength(count);
});

test.each([
  [
    ["dba", "payments"],
    ["Reject", "Approve"],
  ],
  [["dba"], ["Reject"]],
])("the card says that %j may approve, and offers %j", (by, buttons) => {
  show("approver", { approve_by: by });
  expect(screen.getByText(/needs approval by dba/)).toBeTruthy();
  expect(enabled()).toEqual(buttons);
});

test("the first of two approvers cannot approve again", () => {
  show("approver", { approvers: 2, approvals: [{ by: "oncall" }] });
  expect(enabled()).toEqual(["Reject"]);
  expect(screen.getByText(/1 of 2 approvals/)).toBeTruthy();
});

test("with two approvers and no tokens, it says what to set", () => {
  show("approver", { approvers: 2 }, ["*"], false);
  expect(enabled()).toEqual(["Reject"]);
  expect(screen.getByText(/Set STANDWATCH_TOKENS/)).toBeTruthy();
});

test("a plan is compared field by field, with what changes first", () => {
  expect(
    differences(
      { name: "web", spec: { replicas: 2, paused: false } },
      { name: "web", spec: { replicas: "2" } },
    ),
  ).toEqual([
    { field: "spec.replicas", before: "2", after: '"2"' },
    { field: "spec.paused", before: "false", after: null },
    { field: "name", before: "web", after: "web" },
  ]);
  expect(differences(0, 3)).toEqual([{ field: "", before: "0", after: "3" }]);
  expect(differences(null, null)).toEqual([]);
});

test("a failed read is a gap in the plot, not a zero", () => {
  expect(
    line(
      [
        [0, 1],
        [1, 0],
        [2, null],
        [3, 4],
      ],
      Number,
      Number,
    ),
  ).toBe("M0.0,1.0h0L1.0,0.0M3.0,4.0h0");
});
