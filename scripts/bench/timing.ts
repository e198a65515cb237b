// Timing two things in turn, and printing their ratio.

const ROUNDS = 15;

export const median = (values: readonly number[]): number =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;

export async function time(action: () => unknown): Promise<number> {
  const start = performance.now();
  await action();
  return performance.now() - start;
}

/** Each side returns its own time. The first round only warms up. */
export async function compare(
  label: string,
  ours: () => Promise<number>,
  theirs: () => Promise<number>,
  rounds = ROUNDS,
): Promise<void> {
  const pairs: [number, number][] = [];
  for (let round = 0; round <= rounds; round++) pairs.push([await ours(), await theirs()]);
  const kept = pairs.slice(1);
  const [a, b] = [median(kept.map(([first]) => first)), median(kept.map(([, second]) => second))];
  console.log(
    `${label.padEnd(52)}${median(kept.map(([first, second]) => first / second)).toFixed(2)}×  (${a.toFixed(1)} ms against ${b.toFixed(1)} ms)`,
  );
}
