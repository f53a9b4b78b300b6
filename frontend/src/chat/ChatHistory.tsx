import { useInfiniteQuery } from "@tanstack/react-query";
import { NavLink, useNavigate } from "react-router";
import { get, path, request } from "../api/http";
import { Confirm } from "../ui/Confirm";
import { Loaded } from "../ui/states";
import { Time } from "../ui/Time";

interface Chat {
  id: string;
  agent: string;
  title: string;
  updated: number;
}

const PAGE = 30;

export function ChatHistory({ current }: { current: string | null }) {
  const navigate = useNavigate();
  const query = useInfiniteQuery({
    queryKey: ["chats"],
    initialPageParam: null as number | null,
    queryFn: ({ pageParam }) => get<{ chats: Chat[] }>("/agent/chats", { limit: PAGE, before: pageParam }),
    getNextPageParam: ({ chats }) => chats[PAGE - 1]?.updated,
  });
  const remove = (id: string) => async () => {
    await request("DELETE", path`/agent/chats/${id}`);
    await navigate("/chat", { replace: true }); // Back must not lead to what is gone
  };
  const title = query.data?.pages.flatMap(({ chats }) => chats).find(({ id }) => id === current)?.title;
  return (
    <nav className="chats section" aria-label="Your chats">
      <h2 className="label">Your chats</h2>
      <Loaded query={query} what="your chats">
        {({ pages }) => (
          <ul>
            {!pages[0]?.chats.length && <li className="muted small">None yet.</li>}
            {pages
              .flatMap(({ chats }) => chats)
              .map((chat) => (
                <li key={chat.id}>
                  <NavLink to={path`/chat/${chat.id}`}>
                    <span className="title">{chat.title}</span>
                    <span className="muted small">
                      {chat.agent} · <Time at={chat.updated} />
                    </span>
                  </NavLink>
                </li>
              ))}
          </ul>
        )}
      </Loaded>
      {query.hasNextPage && (
        <button type="button" onClick={() => query.fetchNextPage()}>
          Show older chats
        </button>
      )}
      {current && (
        <Confirm
          agent={undefined}
          danger
          withoutReason
          label="Delete this chat"
          title="Delete this chat?"
          send={remove(current)}
        >
          {title ? `“${title}”` : "Its transcript"} is deleted for good. Runs that it proposed stay.
        </Confirm>
      )}
    </nav>
  );
}
