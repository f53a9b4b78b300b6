import { useMutation, useQuery } from "@tanstack/react-query";
import { get, path } from "../api/http";
import { useAddress } from "../ui/address";
import { Loaded, Notice } from "../ui/states";
import { Part } from "./Part";

export function Postmortem({ id }: { id: string }) {
  const [address, change] = useAddress();
  return (
    <Part title="Postmortem">
      {address.has("postmortem") ? (
        <Draft id={id} />
      ) : (
        <button type="button" onClick={() => change({ postmortem: "shown" }, { replace: true })}>
          Draft the postmortem
        </button>
      )}
    </Part>
  );
}

function Draft({ id }: { id: string }) {
  const query = useQuery({
    queryKey: ["incident", id, "postmortem"],
    queryFn: () => get<{ markdown: string }>(path`/agent/incidents/${id}/postmortem`),
  });
  const copy = useMutation({ mutationFn: async (text: string) => navigator.clipboard.writeText(text) });
  return (
    <Loaded query={query} what="the postmortem">
      {({ markdown }) => (
        <>
          <textarea
            className="code small"
            aria-label="Postmortem, in Markdown"
            rows={14}
            readOnly
            value={markdown}
          />
          <button type="button" onClick={() => copy.mutate(markdown)}>
            Copy
          </button>
          {copy.isSuccess && <Notice tone="good">Copied, as Markdown.</Notice>}
          {copy.isError && (
            <Notice tone="bad">
              The browser allows no copying here, as on plain HTTP. Select the text and copy it.
            </Notice>
          )}
        </>
      )}
    </Loaded>
  );
}
