/** Lets in a caller whom the server knows, and asks anyone else for a token. */

import { useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { ApiError, get, request } from "../api/http";
import { setToken } from "../api/token";
import type { Caller } from "../api/types";
import { Failure, Loaded } from "../ui/states";
import { Brand } from "./Brand";
import { CallerContext } from "./caller";

async function whoAmI(): Promise<Caller | null> {
  try {
    return await get<Caller>("/agent/me");
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return null;
    throw error;
  }
}

export function Gate({ children }: { children: ReactNode }) {
  const me = useQuery({
    queryKey: ["me"],
    queryFn: whoAmI,
    refetchInterval: (query) => (query.state.error ? 5000 : false),
  });
  if (me.data) return <CallerContext value={me.data}>{children}</CallerContext>;
  return (
    <main className="gate stack">
      <Brand />
      <Loaded query={me} what="the console">
        {() => <SignIn />}
      </Loaded>
    </main>
  );
}

function SignIn() {
  const client = useQueryClient();
  const [typed, setTyped] = useState("");
  const [remember, setRemember] = useState(false);
  const signIn = useMutation({
    mutationFn: async (token: string) => {
      const unknown = new Error("This server does not know that token.");
      if (!/^[ -~]+$/.test(token)) throw unknown;
      const caller = await request<Caller>("GET", "/agent/me", { token }).catch((error) => {
        throw error.status === 401 ? unknown : error;
      });
      setToken(token, remember);
      client.removeQueries({ predicate: (query) => query.queryKey[0] !== "me" });
      client.setQueryData(["me"], caller);
    },
  });
  return (
    <form
      className="card stack"
      onSubmit={(event) => {
        event.preventDefault();
        signIn.mutate(typed.trim());
      }}
    >
      <h1>Sign in</h1>
      <label className="field">
        Token
        <input
          type="password"
          autoComplete="current-password"
          required
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
      </label>
      <label className="check">
        <input type="checkbox" checked={remember} onChange={(event) => setRemember(event.target.checked)} />
        Stay signed in on this device
      </label>
      <Failure error={signIn.error} />
      <button type="submit" className="primary" disabled={signIn.isPending}>
        Sign in
      </button>
      <p className="muted small">
        Your token is the secret of your entry in the server’s <code>STANDWATCH_TOKENS</code>.
      </p>
    </form>
  );
}
