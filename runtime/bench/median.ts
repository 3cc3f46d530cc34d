/** Each figure's median over the rounds, to two decimals. */
export function mediansOf<Round extends Record<keyof Round, number>>(rounds: Round[]): Round {
  const medians = Object.keys(rounds[0] ?? {}).map((key) => {
    const values = rounds.map((round) => round[key as keyof Round]).sort((a, b) => a - b);
    return [key, Math.round((values[values.length >> 1] as number) * 100) / 100];
  });
  return Object.fromEntries(medians);
}
