import { useAgentList } from "../api/queries";

interface Props {
  value: string;
  /** The label of a choice that stands for no agent in particular. */
  any?: string;
  /** Which agents to offer, if not all. */
  only?(name: string): boolean;
  onChange(name: string): void;
}

/** Nothing, where there is only one agent. */
export function AgentPicker({ value, any, only, onChange }: Props) {
  const agents = useAgentList().data?.agents.filter(({ name }) => only?.(name) ?? true) ?? [];
  if (agents.length < 2) return null;
  return (
    <select aria-label="Agent" value={value} onChange={(event) => onChange(event.target.value)}>
      {any && <option value="">{any}</option>}
      {agents.map(({ name }) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}
