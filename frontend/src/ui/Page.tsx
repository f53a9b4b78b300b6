import { type ReactNode, useEffect } from "react";

interface Props {
  title: string;
  lead?: ReactNode;
  tools?: ReactNode;
  children: ReactNode;
}

export function Page({ title, lead, tools, children }: Props) {
  useEffect(() => {
    document.title = `${title} · Standwatch`;
  }, [title]);
  return (
    <div className="page">
      <header className="page-head">
        <div>
          <h1>{title}</h1>
          {lead && <div className="muted">{lead}</div>}
        </div>
        {tools && <div className="row">{tools}</div>}
      </header>
      {children}
    </div>
  );
}

export function Section({ title, children }: { title: string; children: ReactNode }) {
  return (
    <section className="section">
      <h3>{title}</h3>
      {children}
    </section>
  );
}
