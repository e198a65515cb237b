/**
 * The ADLC toolkit's glob dialect: `**` + `/`, `**` and `*` are wildcards, and all else is literal.
 * It tracks the set of reachable positions, so no pattern can make it backtrack.
 */
export function matchesToolkitGlob(pattern: string, path: string): boolean {
  const tokens: readonly string[] = pattern.match(/\*\*\/|\*\*|\*|[^*]+/g) ?? [];
  if (!tokens.every((token) => token[0] === '*' || path.includes(token))) return false;
  if (/^[^*]*\*\*$/.test(pattern)) return path.startsWith(pattern.slice(0, -2));
  let positions = [0];
  for (const token of tokens) {
    const [first] = positions;
    if (first === undefined) return false;
    if (!token.startsWith('*')) {
      positions = positions.filter((at) => path.startsWith(token, at)).map((at) => at + token.length);
      continue;
    }
    const starts = new Set(positions);
    positions = [];
    for (let at = first, inSegment = false; at <= path.length; at++) {
      const followsSlash = path[at - 1] === '/';
      inSegment = starts.has(at) || (inSegment && !followsSlash);
      if (token === '**' || (token === '*' ? inSegment : starts.has(at) || followsSlash)) positions.push(at);
    }
  }
  return positions.includes(path.length);
}
