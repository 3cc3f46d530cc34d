const MOST_LISTED = 20;

/** For a message: the first items, and how many more there are. */
export function listSome(items: (string | number)[]): string {
  const more = items.length - MOST_LISTED;
  return `${items.slice(0, MOST_LISTED).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

/** The order of versions in a message: v10, v9, v2, latest. */
export function highestFirst(a: string, b: string): number {
  return b.localeCompare(a, "en", { numeric: true });
}
