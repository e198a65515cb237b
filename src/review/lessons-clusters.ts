// Grouping descriptions that say the same thing.

const STOP_WORDS = new Set(
  `a an the and or but in on at to for of with by from is are was were be been being have has had do does did will would
  could should may might shall can not no nor so yet both either neither each every all any few more most other some such
  than too very just that this it its as if then there when where which who how what use used using via also only into up
  out about after before`.split(/\s+/),
);

export function clusterWords(text: string): string[] {
  const plain = [/"[^"]*"/g, /'[^']*'/g, /`[^`]*`/g, /(?<!\S)\S*[/\\]\S*/g, /\b\d+\b/g, /[^a-z0-9]+/g].reduce(
    (rest, noise) => rest.replace(noise, ' '),
    text.toLowerCase(),
  );
  return [...new Set(plain.split(' ').filter((word) => word.length > 1 && !STOP_WORDS.has(word)))];
}

/** The indices of each connected group of at least `least` texts, linked where half of their words are shared. */
export function clusterIndices(texts: readonly string[], least: number): number[][] {
  const words = texts.map(clusterWords);
  const parents = texts.map((_, index) => index);
  const rootOf = (index: number): number => {
    let root = index;
    while (parents[root] !== root) root = parents[root] ?? root;
    parents[index] = root;
    return root;
  };
  const link = (a: number, b: number): void => {
    parents[rootOf(a)] = rootOf(b);
  };
  const firstWithSameWords = new Map<string, number>();
  const withWord = new Map<string, number[]>();
  for (const [index, own] of words.entries()) {
    const key = own.toSorted().join(' ');
    const duplicate = firstWithSameWords.get(key);
    if (duplicate !== undefined) {
      link(index, duplicate);
      continue;
    }
    firstWithSameWords.set(key, index);
    const shared = new Map<number, number>();
    for (const word of own) {
      for (const other of withWord.get(word) ?? []) shared.set(other, (shared.get(other) ?? 0) + 1);
      if (!withWord.get(word)?.push(index)) withWord.set(word, [index]);
    }
    for (const [other, count] of shared) if (count * 3 >= own.length + (words[other]?.length ?? 0)) link(index, other);
  }
  return [...Map.groupBy(texts.keys(), rootOf).values()].filter((group) => group.length >= least);
}
