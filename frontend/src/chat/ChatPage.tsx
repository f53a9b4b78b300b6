import { History, Lock, MessageSquare, MessageSquareOff, Plus } from "lucide-react";
import { useMemo } from "react";
import { Link } from "react-router";
import { ApiError, withQuery } from "../api/http";
import { useAgents } from "../api/queries";
import { mayAct, useCaller, useMayAct } from "../shell/caller";
import { AgentPicker } from "../ui/AgentPicker";
import { useAddress } from "../ui/address";
import { sentence } from "../ui/format";
import { Markdown } from "../ui/Markdown";
import { Page } from "../ui/Page";
import { Empty, Loaded, Loading, Notice } from "../ui/states";
import { ChatHistory } from "./ChatHistory";
import { Composer } from "./Composer";
import { Messages } from "./Messages";
import { turnsOf } from "./transcript";
import { useConversation } from "./useConversation";

const NO_MODEL = `Add one to its agentspec, then reload the spec:

\`\`\`yaml
decide:
  llm:
    provider: anthropic
    model: \${MODEL}
    api_key: \${ANTHROPIC_API_KEY}
\`\`\`

The provider can also be \`openai\`, or \`openai-compatible\` with a \`base_url\`.`;

export function ChatPage() {
  if (useMayAct()) return <Chat />;
  return (
    <Empty icon={Lock} title="Chat is for approvers">
      It spends the model’s budget and can propose changes. You are signed in as a viewer.
    </Empty>
  );
}

function Chat() {
  const { chat, state, visit, stored } = useConversation();
  const [address, change] = useAddress();
  const browsing = address.get("view") === "history";
  const [query, caller] = [useAgents(), useCaller()];
  const own = (name: string) => mayAct(caller, name);
  const agents = query.data?.agents.filter(({ name }) => own(name)) ?? [];
  const name = state.id
    ? state.agent
    : address.get("agent") || (agents.find(({ model }) => model) ?? agents[0])?.name;
  const agent = agents.find((each) => each.name === name);
  const turns = useMemo(() => turnsOf(state.transcript.entries), [state.transcript.entries]);
  const gone = stored?.error instanceof ApiError && stored.error.status === 404;
  const blank = gone || turns.length + state.outbox.length === 0;

  const tools = (
    <>
      {state.id === null && (
        <AgentPicker
          value={agent?.name ?? ""}
          any={agent ? undefined : "Choose an agent"}
          only={own}
          onChange={(chosen) => change({ agent: chosen })}
        />
      )}
      <button
        type="button"
        className="history"
        aria-expanded={browsing}
        onClick={() => change({ view: browsing ? null : "history" })}
      >
        <History size={16} aria-hidden /> {browsing ? "Close" : "History"}
      </button>
      {(state.id !== null || browsing || (query.data && !agent)) && (
        <Link className="button" to={withQuery("/chat", { agent: agents.length > 1 ? agent?.name : null })}>
          <Plus size={16} aria-hidden /> New chat
        </Link>
      )}
    </>
  );
  return (
    <Page title="Chat" tools={tools}>
      <div className={browsing ? "chat browsing" : "chat"}>
        <div className="conversation">
          {blank ? (
            // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard has to reach it
            <div className="messages" tabIndex={0}>
              {gone && (
                <Empty icon={MessageSquareOff} title="You have no such chat">
                  It was deleted, or is someone else’s.
                </Empty>
              )}
              {!state.loaded && !stored?.error && <Loading what="the chat" />}
              {state.loaded && !state.refusal && (
                <Loaded query={query} what="agents">
                  {() => <Welcome name={name} agent={agent} />}
                </Loaded>
              )}
            </div>
          ) : (
            <Messages key={visit} chat={chat} state={state} turns={turns} closed={!!stored} />
          )}
          {state.refusal && !stored && (
            <Notice tone="bad">
              <Markdown text={sentence(state.refusal.text)} />
            </Notice>
          )}
          {stored && !gone && (
            <Loaded query={stored} what="the chat">
              {() => <Notice tone="waiting">You can only read this: {state.refusal?.text}.</Notice>}
            </Loaded>
          )}
          {(!stored || state.draft) && (
            <Composer
              chat={chat}
              state={state}
              turns={stored ? [] : turns}
              agent={stored ? undefined : agent?.name}
            />
          )}
        </div>
        <ChatHistory current={gone ? null : state.id} />
      </div>
    </Page>
  );
}

function Welcome({ name, agent }: { name?: string | null; agent?: { model: unknown } }) {
  if (!agent) {
    return (
      <Empty icon={MessageSquareOff} title={`You cannot chat with ${name ?? "any agent"} here`}>
        This server does not serve it, or you are not one of its approvers.
      </Empty>
    );
  }
  return agent.model ? (
    <Empty icon={MessageSquare} title={`Ask ${name}`}>
      It has the agent’s tools and memory. Whatever it wants to change becomes a proposal.
    </Empty>
  ) : (
    <Empty icon={MessageSquare} title={`${name} has no model`}>
      <Markdown text={NO_MODEL} />
    </Empty>
  );
}
