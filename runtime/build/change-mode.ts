const CLASS_BITS: Record<string, number> = { u: 0o4700, g: 0o2070, o: 0o1007, a: 0o7777 };
const RIGHT_BITS: Record<string, number> = { r: 0o444, w: 0o222, x: 0o111, s: 0o6000, t: 0o1000 };
const CLASS_SHIFTS: Record<string, number> = { u: 6, g: 3, o: 0 };

export function isModeChange(text: string): boolean {
  return text.split(",").every((clause) => /^[ugoa]*([-+=]([ugo]|[rwxXst]*))+$/.test(clause));
}

/** As chmod(1) does with a change such as `u+x,go=rX`, under a umask of 0. */
export function changeMode({ mode, type }: { mode: number; type: string }, change: string): number {
  const union = (letters: string, bitsOf: (letter: string) => number | undefined): number =>
    [...letters].reduce((all, letter) => all | (bitsOf(letter) ?? 0), 0);
  const rightOf = (letter: string): number | undefined => {
    if (letter === "X") return type === "directory" || mode & 0o111 ? 0o111 : 0;
    const shift = CLASS_SHIFTS[letter];
    return shift === undefined ? RIGHT_BITS[letter] : ((mode >> shift) & 7) * 0o111;
  };
  for (const clause of change.split(",")) {
    const scope = union(/^[ugoa]+/.exec(clause)?.[0] ?? "a", (letter) => CLASS_BITS[letter]);
    for (const [, sign, rights = ""] of clause.matchAll(/([-+=])(\w*)/g)) {
      const bits = union(rights, rightOf) & scope;
      mode = sign === "-" ? mode & ~bits : (sign === "=" ? mode & ~scope : mode) | bits;
    }
  }
  return mode;
}
