// Which tickets can be built side by side without colliding.

import { commitOf, Globs, git, gitList, plural, splitNul, type Workspace } from '../repo/index.ts';
import { riskOf, type Ticket, waves } from '../ticket/index.ts';

const RISKY = 0.5;
const HISTORY_COMMITS = 300;

export interface Pair {
  readonly a: string;
  readonly b: string;
  readonly score: number;
  readonly reason: string;
}

export interface Forecast {
  readonly waves: readonly (readonly string[])[];
  readonly risky: readonly Pair[];
  readonly certifiedWidth: number;
}

interface Footprint {
  readonly id: string;
  readonly globs: Globs;
  readonly files: ReadonlySet<string>;
  readonly commits: ReadonlySet<number>;
}

const share = <T>(a: ReadonlySet<T>, b: ReadonlySet<T>, least = 1): number =>
  Math.min(a.size, b.size) < least ? 0 : a.intersection(b).size / Math.min(a.size, b.size);

function scorePair(a: Footprint, b: Footprint): Pair {
  const covers = (outer: Footprint, inner: Footprint): boolean =>
    inner.globs.readings.some(
      (glob) => glob.coversBase && [glob.base, `${glob.base}/file`].some((path) => outer.globs.matches(path)),
    );
  const [score, reason] = (
    [
      [covers(a, b) || covers(b, a) ? 1 : 0, 'one scope holds part of the other'],
      [share(a.files, b.files), 'their scopes share files'],
      [0.8 * share(a.commits, b.commits, 3), 'their files usually change together'],
    ] as const
  ).reduce((best, signal) => (signal[0] > best[0] ? signal : best));
  return { a: a.id, b: b.id, score: Math.round(score * 100) / 100, reason };
}

async function footprints(ws: Workspace): Promise<(ticket: Ticket) => Footprint> {
  const files = await gitList(ws, ['ls-files', '-z']);
  const log = commitOf(ws, 'HEAD')
    ? await git(ws, ['log', `-${HISTORY_COMMITS}`, '-z', '--no-merges', '--name-only', '--format=%x01'])
    : '';
  const commits = log.split('\x01').map((commit) => splitNul(commit).map((path) => path.replace(/^\n/, '')));
  return ({ id, scope }) => {
    const globs = new Globs(scope?.length ? scope : ['**']);
    const own = new Set(files.filter((path) => globs.matches(path)));
    const touching = commits.flatMap((paths, index) => (paths.some((path) => own.has(path)) ? [index] : []));
    return { id, globs, files: own, commits: new Set(touching) };
  };
}

export async function forecastMerges(ws: Workspace, tickets: readonly Ticket[]): Promise<Forecast> {
  const layers = waves(tickets);
  const ids = layers.map((wave) => wave.map(({ id }) => id));
  if (layers.every((wave) => wave.length < 2))
    return { waves: ids, risky: [], certifiedWidth: Math.min(1, tickets.length) };
  const footprint = await footprints(ws);
  const risky: Pair[] = [];
  const widths = layers.map((wave) => {
    const prints = wave.map(footprint);
    const safe = new Set<string>();
    for (const [index, print] of prints.entries()) {
      const clashes = prints
        .slice(0, index)
        .map((other) => scorePair(other, print))
        .filter(({ score }) => score >= RISKY);
      risky.push(...clashes);
      if (!clashes.some(({ a }) => safe.has(a))) safe.add(print.id);
    }
    return safe.size;
  });
  return { waves: ids, risky, certifiedWidth: Math.max(...widths) };
}

export const describeForecast = ({ certifiedWidth, risky }: Forecast): string =>
  `${plural(certifiedWidth, 'ticket')} can be built at once; ${plural(risky.length, 'pair')} would collide.`;

export interface Assignment {
  readonly id: string;
  readonly tier: 'cheap' | 'mid' | 'frontier';
  readonly railDensity: number;
  readonly belowFloor: boolean;
  readonly reason: string;
}

/** The more of a ticket its rails cover, the cheaper the model that can build it. */
export function routeModel(ticket: Ticket, floor: number): Assignment {
  const railDensity = Math.min(1, (ticket.rails?.length ?? 0) / Math.max(1, ticket.scope?.length ?? 0));
  const assign = (tier: Assignment['tier'], reason: string, belowFloor = false): Assignment => ({
    id: ticket.id,
    tier,
    railDensity,
    belowFloor,
    reason,
  });
  if (['contract', 'spec', 'architecture'].includes(String(ticket.category)))
    return assign('frontier', `tests cannot check ${ticket.category} work`);
  if (railDensity < floor) return assign('frontier', `too few rails for its scope (floor ${floor})`, true);
  if (riskOf(ticket).tier === 'high') return assign('frontier', 'high risk');
  return railDensity >= 0.5 ? assign('cheap', 'well covered by rails') : assign('mid', 'partly covered by rails');
}
