import type { Repository, Tag } from "../../../schemas/hub-api.js";
import type { HttpError } from "../../../server/errors.js";
import { allows, type Caller, requireAccess } from "../../accounts/access.js";
import { changeTag, deleteTag, getTag, getTagHistory, listTags } from "../../catalogue/tags.js";
import { type Column, Done, Empty, Pager, Section, ShortDigest, Table } from "../parts/basics.js";
import { asMistake, confirmation, Form, Mistake } from "../parts/forms.js";
import { HistoryList, RepositoryHead, tagColumns, VersionTitle } from "../parts/repository.js";
import { repositoryPath } from "../paths.js";
import { ifUnchanged } from "../stale.js";
import type { Answer, View, Visit } from "../visit.js";
import { repositoryOf } from "./repository.js";

const PAGE_SIZE = 50;

export async function tagsPage(visit: Visit, mistake?: HttpError): Promise<View> {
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
      <Done visit={visit} />
      <Mistake error={mistake} />
      {tags.length > 0 ? (
        <Table rows={tags} columns={columns} />
      ) : (
        <Empty title="No tags">Push a snapshot to give this repository one.</Empty>
      )}
      <Pager visit={visit} next={next_cursor} />
    </>
  );
  return { title: `Tags of ${name}`, body, status: mistake?.status };
}

function TagActions({ visit, repository, tag }: { visit: Visit; repository: Repository; tag: Tag }) {
  const path = (action: string) => repositoryPath(repository.name, "tags", tag.name, action);
  const which = <span class="unseen"> {tag.name}</span>;
  return (
    <div class="row-actions">
      <a href={path("history")}>History{which}</a>
      {repository.access === "admin" && !repository.immutable_tags && (
        <Form visit={visit} action={path("immutable")} shown={tag.digest}>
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

export async function saveImmutable(visit: Visit): Promise<Answer> {
  const { repository = "", tag = "" } = visit.params;
  const immutable = visit.form.immutable !== "false";
  try {
    await changeTag(visit.hub, ifNotMoved(visit), repository, tag, { immutable });
  } catch (error) {
    return tagsPage(visit, asMistake(error));
  }
  const effect = immutable
    ? "is now immutable: nobody can move or delete it"
    : "can be moved and deleted again";
  return { redirect: repositoryPath(repository, "tags"), done: `The tag ${tag} ${effect}.` };
}

export async function confirmDeletePage(visit: Visit, mistake?: HttpError): Promise<View> {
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
          Snapshots that were built on it keep working. Unless another tag names it, the next{" "}
          <code>forkd hub gc</code> removes it.
        </p>
      </>
    ),
    action: repositoryPath(repository, "tags", tag, "delete"),
    label: "Delete the tag",
    cancel: repositoryPath(repository, "tags"),
    shown: digest,
    mistake,
  });
}

export async function removeTag(visit: Visit): Promise<Answer> {
  const { repository = "", tag = "" } = visit.params;
  try {
    await deleteTag(visit.hub, ifNotMoved(visit), repository, tag);
  } catch (error) {
    return confirmDeletePage(visit, asMistake(error));
  }
  return { redirect: repositoryPath(repository, "tags"), done: `The tag ${tag} is deleted.` };
}

function ifNotMoved(visit: Visit): Caller {
  const { repository = "", tag = "" } = visit.params;
  return ifUnchanged(
    visit,
    `the tag ${tag}`,
    async (hub) => (await getTag(hub, visit.caller, repository, tag)).digest,
  );
}
