// Test files that join a freeze after P3: the proof of a finding, or a test that a finding asked for.
import type { Freeze, JoinedTest } from './vocabulary.ts';

export function withJoinedTests(freeze: Freeze, tests: readonly JoinedTest[] = []): Freeze {
  if (tests.length === 0) return freeze;
  const add = (paths: readonly string[] = [], more: readonly JoinedTest[]): string[] => [
    ...new Set([...paths, ...more.map(({ path }) => path)]),
  ];
  const unnamed = tests.filter(({ isSupport }) => isSupport);
  return {
    ...freeze,
    rails: { ...freeze.rails, ...Object.fromEntries(tests.map(({ path, hash }) => [path, hash])) },
    joined: { ...freeze.joined, ...Object.fromEntries(tests.map(({ path, count }) => [path, count])) },
    written: add(freeze.written, tests),
    support: add(freeze.support, unnamed),
  };
}

export function withoutTests(freeze: Freeze, paths: readonly string[] = []): Freeze {
  if (paths.length === 0) return freeze;
  const stays = (path: string): boolean => !paths.includes(path);
  const rest = <T>(byPath: Readonly<Record<string, T>> = {}): Record<string, T> =>
    Object.fromEntries(Object.entries(byPath).filter(([path]) => stays(path)));
  return {
    ...freeze,
    rails: rest(freeze.rails),
    joined: rest(freeze.joined),
    written: freeze.written?.filter(stays),
    support: freeze.support?.filter(stays),
  };
}
