import type { Child } from "hono/jsx";
import { shortDigest } from "../../../schemas/digest.js";
import { formatBytes } from "../../../schemas/format-bytes.js";
import type { Lineage, LineageNode } from "../../../schemas/hub-api.js";
import { getLineage, getOtherLineages } from "../../catalogue/lineage.js";
import { Section, ShortDigest } from "../parts/basics.js";
import { holderName, originName, originPath } from "../parts/chain.js";
import { nameClass, RepositoryHead } from "../parts/repository.js";
import { lineagePath, linkPath, repositoryPath } from "../paths.js";
import { plural, showHidden } from "../text.js";
import type { Answer, View, Visit } from "../visit.js";
import { repositoryOf } from "./repository.js";

const MAX_UNFOLDED_ANCESTORS = 5;
const NEAREST_ANCESTORS = 2;
const FREE_INDENTS = 4;

export async function lineagePage(visit: Visit): Promise<View> {
  const { near } = visit.query;
  const lineage = await getLineage(visit.hub, visit.caller, visit.params.id ?? "", { near });
  const name = nameOf(lineage.link);
  const body = (
    <>
      <header class="head ruled">
        <h1 class={nameClass(name)}>
          <span class="quiet">Lineage of</span> {name}
        </h1>
      </header>
      <Tree lineage={lineage} near={near} />
    </>
  );
  return { title: `Lineage of ${name}`, body };
}

/** A repository's tab: the lineage of its latest tag, and what was built on its other versions. */
export async function repositoryLineagePage(visit: Visit): Promise<Answer> {
  const repository = await repositoryOf(visit);
  const { name, latest } = repository;
  if (!latest?.link) return { redirect: repositoryPath(name) };
  const lineage = await getLineage(visit.hub, visit.caller, latest.link, { near: name });
  const others = await getOtherLineages(visit.hub, visit.caller, name, lineage);
  const body = (
    <>
      <RepositoryHead repository={repository} current="Lineage" />
      <Tree lineage={lineage} near={name} />
      {others.lineages.length > 0 && (
        <Section
          title="Built on other versions"
          note={others.truncated && "These are the newest. There are more."}
        >
          {others.lineages.map((other) => (
            <Tree lineage={other} near={name} />
          ))}
        </Section>
      )}
    </>
  );
  return { title: `Lineage of ${name}`, body };
}

function Tree({ lineage, near }: { lineage: Lineage; near: string | undefined }) {
  const { ancestors, link, descendants, truncated } = lineage;
  const names = new Map<string | null, string>(
    [...ancestors, link, ...descendants].map((node) => [node.id, nameOf(node)]),
  );
  const children = childrenBySize(descendants);

  const item = (node: LineageNode, branches: Child[] = []) => {
    const isTagged = node.origin?.moved === false;
    const otherTags = node.tags.length - Number(isTagged);
    return (
      <li class={isTagged ? "node tagged" : "node"} aria-current={node === link ? "true" : undefined}>
        <div class="node-head">
          <a class="strong" href={originPath(node)}>
            {originName(node.origin, /^\w*/.exec(node.summary)?.[0])}
          </a>
          {otherTags > 0 && <span class="quiet">+{plural(otherTags, "tag")}</span>}
          <ShortDigest digest={node.id} href={linkPath(node.id)} />
          {names.has(node.parent) && <span class="unseen">derives from {names.get(node.parent)}</span>}
          <span class="figure">
            {node.parent && "+"}
            {formatBytes(node.own_bytes)}
          </span>
        </div>
        <code class="quiet">{showHidden(node.summary)}</code>
        {truncated && !children.has(node.id) && descendants.includes(node) && (
          <a class="further" href={lineagePath(node.id, near)}>
            Show more from here
          </a>
        )}
        {branches}
      </li>
    );
  };
  // An only child stays on its parent's line. Far enough in, so does the largest, or the tree would leave the page.
  const line = (node: LineageNode, indent = 0): Child[] => {
    const all = children.get(node.id) ?? [];
    const next = all.length === 1 || indent >= FREE_INDENTS ? all[0] : undefined;
    const branches = all
      .filter((child) => child !== next)
      .map((child) => <ol class="chain branch">{line(child, indent + 1)}</ol>);
    return [item(node, branches), ...(next ? line(next, indent) : [])];
  };

  const folded = ancestors.length > MAX_UNFOLDED_ANCESTORS ? ancestors.length - NEAREST_ANCESTORS : 0;
  const above = ancestors.map((node) => item(node));
  return (
    <div class="lineage measure">
      <p class="note">
        {descendants.length > 0
          ? `${truncated ? "More than " : ""}${plural(descendants.length, "link derives", "links derive")}`
          : "Nothing derives"}{" "}
        from the marked one, in the repositories that you may read.
      </p>
      <ol class="chain">
        {folded > 0 && (
          <li class="fold">
            <details>
              <summary>{plural(folded, "earlier link")}</summary>
              <ol class="chain">{above.slice(0, folded)}</ol>
            </details>
          </li>
        )}
        {above.slice(folded)}
        {line(link)}
      </ol>
    </div>
  );
}

function nameOf({ id, origin }: LineageNode): string {
  return origin && !origin.moved ? holderName(origin) : `link ${shortDigest(id)}`;
}

/** Each link's children, the one with the most descendants first. */
function childrenBySize(descendants: LineageNode[]): Map<string | null, LineageNode[]> {
  const children = new Map<string | null, LineageNode[]>();
  const counts = new Map<string | null, number>();
  const countOf = (id: string | null) => counts.get(id) ?? 0;
  // Backwards, each link comes after all of its descendants.
  for (const node of descendants.toReversed()) {
    counts.set(node.parent, countOf(node.parent) + countOf(node.id) + 1);
    children.set(node.parent, [node, ...(children.get(node.parent) ?? [])]);
  }
  for (const siblings of children.values()) {
    siblings.sort((a, b) => countOf(b.id) - countOf(a.id) || nameOf(a).localeCompare(nameOf(b)));
  }
  return children;
}
