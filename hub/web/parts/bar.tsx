/** So that a link of a few bytes beside one of gigabytes can still be seen. */
const MIN_PERCENT = 0.6;

/** `size` of `total`, after `before`, which is drawn faintly. The figures stand beside it as text. */
export function Bar({ before = 0, size, total }: { before?: number; size: number; total: number }) {
  const percent = (bytes: number) => Math.min(100, (100 * bytes) / (total || 1));
  const width = size > 0 ? Math.max(MIN_PERCENT, percent(size)) : 0;
  const start = Math.min(percent(before), 100 - width);
  return (
    <svg class="bar" aria-hidden="true">
      <rect class="before" width={`${start.toFixed(2)}%`} height="100%" />
      <rect class="own" x={`${start.toFixed(2)}%`} width={`${width.toFixed(2)}%`} height="100%" />
    </svg>
  );
}
