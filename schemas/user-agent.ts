/** What forkd calls itself to registries. The version is that of package.json. */
export const USER_AGENT = "forkd/1.1.0";

/** The first release sent no version, and reads no platform index. */
export function isFirstRelease(userAgent: string | undefined): boolean {
  return userAgent === "forkd";
}
