import { formatBytes } from "../../../schemas/format-bytes.js";
import type { StorageFigures } from "../../../schemas/hub-api.js";
import { getStorageFigures } from "../../operations/figures.js";
import { AdminHead } from "../parts/admin-head.js";
import { Bar } from "../parts/bar.js";
import { Columns, Empty, Facts, Notice, Section } from "../parts/basics.js";
import { UseBar, UseFigure } from "../parts/quota.js";
import { withQuery } from "../paths.js";
import { formatCount, plural } from "../text.js";
import type { View, Visit } from "../visit.js";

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

function Sharing({ figures }: { figures: StorageFigures }) {
  const { logical_bytes, stored_bytes, saved_bytes: saved, unused_bytes } = figures;
  const total = Math.max(logical_bytes, stored_bytes);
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
      title="What sharing saves"
      note={
        saved > 0 &&
        `Sharing links saves ${formatBytes(saved)}, or ${Math.round((100 * saved) / logical_bytes)}%.`
      }
    >
      <ul class="costs">
        {row("Without sharing", "if every snapshot were kept whole", logical_bytes)}
        {row("Stored", "with each blob kept once", stored_bytes)}
        {unused_bytes > 0 && row("Unused", "in no snapshot; forkd hub gc removes it", unused_bytes)}
      </ul>
    </Section>
  );
}

function Owners({ namespaces }: Pick<StorageFigures, "namespaces">) {
  return (
    <Section
      title="Largest owners"
      note="A blob counts once for each owner that holds it. A bar spans the owner's quota."
    >
      {namespaces.length === 0 && <Empty title="Nothing is stored yet" />}
      <ul class="costs muted">
        {namespaces.map(({ name, ...use }) => (
          <li>
            <a class="strong" href={withQuery("/", { owner: name })}>
              {name}
            </a>
            <UseFigure {...use} />
            <UseBar {...use} />
          </li>
        ))}
      </ul>
    </Section>
  );
}
