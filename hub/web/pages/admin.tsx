import { isDigest, shortDigest } from "../../../schemas/digest.js";
import { formatBytes } from "../../../schemas/format-bytes.js";
import type { AuditEvent, StorageFigures } from "../../../schemas/hub-api.js";
import { listAuditEvents } from "../../operations/audit-events.js";
import { getStorageFigures } from "../../operations/figures.js";
import { Bar } from "../parts/bar.js";
import { type Column, Columns, Empty, Facts, Notice, Pager, Section, Table, Tabs } from "../parts/basics.js";
import { Field } from "../parts/forms.js";
import { AUDIT, repositoryPath, STORAGE, withQuery } from "../paths.js";
import { cut, cutMiddle, exactTime, formatCount, plural, showHidden } from "../text.js";
import type { View, Visit } from "../visit.js";

const EVENTS_PER_PAGE = 50;

function AdminHead({ current }: { current: string }) {
  const tabs: [string, string][] = [
    ["Storage", STORAGE],
    ["Audit log", AUDIT],
  ];
  return (
    <>
      <header class="head">
        <h1>Admin</h1>
      </header>
      <Tabs label="Admin" current={current} tabs={tabs} />
    </>
  );
}

export async function storagePage({ hub, caller }: Visit): Promise<View> {
  const figures = await getStorageFigures(hub, caller);
  const side = (
    <Section title="Contents">
      <Facts
        facts={{
          Repositories: formatCount(figures.repositories),
          Tags: formatCount(figures.tags),
          Blobs: formatCount(figures.blobs),
          Uploading: formatBytes(figures.upload_bytes),
        }}
      />
    </Section>
  );
  const body = (
    <>
      <AdminHead current="Storage" />
      {figures.damaged_blobs > 0 && (
        <Notice tone="danger">
          {plural(figures.damaged_blobs, "blob is", "blobs are")} damaged. <code>forkd hub verify</code> names
          the snapshots to push again.
        </Notice>
      )}
      <Columns side={side}>
        <Sharing figures={figures} />
        <Owners namespaces={figures.namespaces} />
      </Columns>
    </>
  );
  return { title: "Storage", body };
}

function Sharing({ figures: { logical_bytes, stored_bytes } }: { figures: StorageFigures }) {
  const total = Math.max(logical_bytes, stored_bytes);
  const saved = logical_bytes - stored_bytes;
  const row = (name: string, meaning: string, bytes: number) => (
    <li>
      <span>
        <b>{name}</b> <span class="quiet">{meaning}</span>
      </span>
      <span class="figure large">{formatBytes(bytes)}</span>
      <Bar size={bytes} total={total} />
    </li>
  );
  return (
    <Section
      title="Logical against stored bytes"
      note={
        saved > 0 &&
        `Sharing links saves ${formatBytes(saved)}, or ${Math.round((100 * saved) / logical_bytes)}%.`
      }
    >
      <ul class="costs">
        {row("Logical", "if every snapshot were kept whole", logical_bytes)}
        {row("Stored", "with each blob kept once", stored_bytes)}
      </ul>
    </Section>
  );
}

function Owners({ namespaces }: Pick<StorageFigures, "namespaces">) {
  return (
    <Section title="Largest owners" note="A blob counts once for each owner that holds it.">
      {namespaces.length === 0 && <Empty title="Nothing is stored yet" />}
      <ul class="costs muted">
        {namespaces.map(({ name, used_bytes, quota_bytes }) => (
          <li>
            <a class="strong" href={withQuery("/", { owner: name })}>
              {name}
            </a>
            <span class="figure">
              {formatBytes(used_bytes)}
              {quota_bytes !== null && <span class="quiet"> of {formatBytes(quota_bytes)}</span>}
            </span>
            <Bar size={used_bytes} total={namespaces[0]?.used_bytes ?? 0} />
          </li>
        ))}
      </ul>
    </Section>
  );
}

const EVENT_COLUMNS: Column<AuditEvent>[] = [
  { title: "Action", cell: ({ action }) => <span class="strong">{action}</span> },
  {
    title: "Subject",
    kind: "wide",
    cell: ({ repository, detail = {} }) => (
      <>
        {repository && <a href={repositoryPath(repository)}>{cutMiddle(repository, 80)}</a>}
        <code class="note">{describeDetail(detail)}</code>
      </>
    ),
  },
  {
    title: "By",
    cell: ({ actor, address }) => (
      <>
        <a class="clipped" href={withQuery(AUDIT, { actor })}>
          {actor}
        </a>
        <span class="note">{address}</span>
      </>
    ),
  },
  { title: "Time", kind: "figure", cell: ({ time }) => <time datetime={time}>{exactTime(time)}</time> },
];

export async function auditPage(visit: Visit): Promise<View> {
  const { actor, repository, cursor } = visit.query;
  const query = { actor: actor?.toLowerCase(), repository: repository?.toLowerCase(), cursor };
  const page = await listAuditEvents(visit.hub, visit.caller, { ...query, limit: EVENTS_PER_PAGE });
  const body = (
    <>
      <AdminHead current="Audit log" />
      <form action={AUDIT} class="filters">
        <Field name="repository" label="Repository">
          <input
            id="repository"
            name="repository"
            value={repository}
            maxlength={255}
            placeholder="owner/name"
          />
        </Field>
        <Field name="actor" label="User">
          <input id="actor" name="actor" value={actor} maxlength={64} />
        </Field>
        <button type="submit">Filter</button>
      </form>
      {page.events.length > 0 ? (
        <Table rows={page.events} columns={EVENT_COLUMNS} />
      ) : (
        <Empty title="No changes match">
          The filters take whole names. <a href={AUDIT}>Show every change</a>.
        </Empty>
      )}
      <Pager visit={visit} next={page.next_cursor} />
    </>
  );
  return { title: "Audit log", body };
}

function describeDetail(detail: Record<string, unknown>): string {
  const show = (value: unknown): string =>
    isDigest(value) ? shortDigest(value) : JSON.stringify(value).replace(/^"(\S*)"$/, "$1");
  const pairs = Object.entries(detail).filter(([, value]) => value !== null);
  return showHidden(pairs.map(([key, value]) => `${key}=${cut(show(value), 140)}`).join(" "));
}
