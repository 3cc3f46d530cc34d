import type { Repository, Tag } from "../../../schemas/hub-api.js";
import { allows, requireAccess } from "../../accounts/access.js";
import { changeTag, deleteTag, getTag, getTagHistory, listTags } from "../../catalogue/tags.js";
import { type Column, Done, Empty, Pager, Section, ShortDigest, Table } from "../parts/basics.js";
import { confirmation, Form } from "../parts/forms.js";
import { HistoryList, RepositoryHead, tagColumns, VersionTitle } from "../parts/repository.js";
import { repositoryPath, withQuery } from "../paths.js";
import type { Redirect, View, Visit } from "../visit.js";
import { repositoryOf } from "./repository.js";

const PAGE_SIZE = 50;

const DONE = {
  deleted: "The tag is deleted.",
  immutable: "The tag is now immutable: nobody can move or delete it.",
  mutable: "The tag can be moved and deleted again.",
};

export async function tagsPage(visit: Visit): Promise<View> {
  const repository = await repositoryOf(visit);
  const { name } = repository;
  const query = { limit: PAGE_SIZE, cursor: visit.query.cursor };
  const { tags, next_cursor } = await listTags(visit.hub, visit.caller, name, query);
  const columns: Column<Tag>[] = [
    ...tagColumns(name),
    { title: "Digest", cell: (tag) => <ShortDigest digest={tag.digest} /> },
    {
      title: "Actions",
      kind: "actions",
      cell: (tag) => <TagActions visit={visit} repository={repository} tag={tag} />,
    },
  ];
  const body = (
    <>
      <RepositoryHead repository={repository} current="Tags" />
      <Done visit={visit} messages={DONE} />
      {tags.length > 0 ? (
        <Table rows={tags} columns={columns} />
      ) : (
        <Empty title="No tags">Push a snapshot to give this repository one.</Empty>
      )}
      <Pager visit={visit} next={next_cursor} />
    </>
  );
  return { title: `Tags of ${name}`, body };
}

function TagActions({ visit, repository, tag }: { visit: Visit; repository: Repository; tag: Tag }) {
  const path = (action: string) => repositoryPath(repository.name, "tags", tag.name, action);
  const which = <span class="unseen"> {tag.name}</span>;
  return (
    <div class="row-actions">
      <a href={path("history")}>History{which}</a>
      {repository.access === "admin" && !repository.immutable_tags && (
        <Form visit={visit} action={path("immutable")}>
          <button type="submit" name="immutable" value={String(!tag.immutable)}>
            {tag.immutable ? "Make mutable" : "Make immutable"}
            {which}
          </button>
        </Form>
      )}
      {allows(repository.access, "write") && !tag.immutable && (
        <a class="destroys" href={path("delete")}>
          Delete{which}
        </a>
      )}
    </div>
  );
}

export async function historyPage(visit: Visit): Promise<View> {
  const { repository = "", tag = "" } = visit.params;
  const query = { limit: PAGE_SIZE, cursor: visit.query.cursor };
  const { history, next_cursor } = await getTagHistory(visit.hub, visit.caller, repository, tag, query);
  const body = (
    <>
      <header class="head ruled">
        <VersionTitle repository={repository} version={tag} />
      </header>
      <div class="measure">
        <Section title="Tag history" note="What this tag has named, newest first.">
          <HistoryList repository={repository} history={history} />
          <Pager visit={visit} next={next_cursor} />
        </Section>
      </div>
    </>
  );
  return { title: `History of ${repository}:${tag}`, body };
}

export async function saveImmutable({ hub, caller, params, form }: Visit): Promise<Redirect> {
  const { repository = "", tag = "" } = params;
  const immutable = form.immutable !== "false";
  await changeTag(hub, caller, repository, tag, { immutable });
  return backToTags(repository, immutable ? "immutable" : "mutable");
}

export async function confirmDeletePage(visit: Visit): Promise<View> {
  const { repository = "", tag = "" } = visit.params;
  const { digest } = await getTag(visit.hub, visit.caller, repository, tag);
  requireAccess(visit.caller, repository, "write");
  return confirmation(visit, {
    title: "Delete this tag?",
    consequences: (
      <>
        <p>
          <b>
            {repository}:{tag}
          </b>{" "}
          names <ShortDigest digest={digest} />. Pulls by that name will fail from now on.
        </p>
        <p class="quiet">
          Snapshots that derive from it stay whole. Unless another tag names it, a later collection removes
          it.
        </p>
      </>
    ),
    action: repositoryPath(repository, "tags", tag, "delete"),
    label: "Delete the tag",
    cancel: repositoryPath(repository, "tags"),
  });
}

export async function removeTag({ hub, caller, params }: Visit): Promise<Redirect> {
  const { repository = "", tag = "" } = params;
  await deleteTag(hub, caller, repository, tag);
  return backToTags(repository, "deleted");
}

function backToTags(repository: string, done: keyof typeof DONE): Redirect {
  return { redirect: withQuery(repositoryPath(repository, "tags"), { done }) };
}
