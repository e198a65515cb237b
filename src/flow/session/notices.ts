// What the person is told unasked: where things stood when pi last stopped, and warnings.

import { phaseOf, ticketMeta } from '../../../machines/snapshot.ts';
import { buildPacket, writePacket } from '../../proof/index.ts';
import {
  gitList,
  isOurs,
  joinLines,
  listDisplaced,
  listFirst,
  log,
  oneLine,
  type Workspace,
} from '../../repo/index.ts';
import { differingKeys, hashRails, railsOf } from '../../tests/index.ts';
import {
  type ActiveTicket,
  changeOf,
  entriesFor,
  isEnforced,
  readActivity,
  readLedger,
  readLocalRecord,
  riskCategoryOf,
  type TicketState,
  updateLocalRecord,
} from '../../ticket/index.ts';

export async function watchPersonCommand(
  ws: Workspace,
  state: TicketState,
  command: string,
  ended: () => Promise<void>,
): Promise<string[]> {
  const { freeze } = state.snapshot.context;
  if (!isEnforced(state) || !freeze) return [];
  const hashes = (): Record<string, string> => hashRails(ws, railsOf(ws, state.ticket, freeze));
  const [before, began] = [hashes(), new Date().toISOString()];
  await ended();
  const undone = listDisplaced(ws).flatMap((item) => (item.undone && item.ts >= began ? item.path : []));
  const changed = differingKeys(before, hashes());
  const railWarning = `Your command \`${oneLine(command, 120)}\` changed the frozen rail ${listFirst(changed)}. The P4 gate holds while a rail differs from its freeze; /adlc-rollback P3 reopens the rails.`;
  if (changed.length > 0) log(ws, 'person', railWarning, state.ticket.id);
  return [
    undone.length > 0 &&
      `${listFirst(undone)} changed while a call of the model’s was running, and was put back. If your command did that, \`adlc-pi recover\` has its version.`,
    changed.length > 0 && railWarning,
  ].filter((warning) => warning !== false);
}

const isRisky = (path: string): boolean => !isOurs(path) && riskCategoryOf(path) !== null;

/** The risky files among all that the ticket has changed. The full comparison runs only if a quick look finds any. */
async function riskyChanges(ws: Workspace, active: ActiveTicket, uncommitted: readonly string[]): Promise<string[]> {
  const since = active.snapshot.context.base?.commit ?? 'HEAD';
  const committed = await gitList(ws, ['diff', '--name-only', '-z', since, 'HEAD', '--']);
  if (![...committed, ...uncommitted].some(isRisky)) return [];
  return (await changeOf(ws, active)).paths.filter(isRisky);
}

function riskReminder(ws: Workspace, { ticket }: ActiveTicket, paths: readonly string[]): string | undefined {
  const ledger = readLedger(ws);
  const reviews = [ticket.id, undefined]
    .flatMap((id) => entriesFor(ledger, id))
    .filter(({ gate }) => gate === 'adversarial-review');
  const isReviewed = reviews
    .map(({ files }) => Object.keys(files ?? {}))
    .some((files) => files.length === 0 || files.some((file) => paths.includes(file)));
  if (isReviewed || paths.length === 0) return undefined;
  const named = paths.map((path) => `${path} (${riskCategoryOf(path)?.tier})`);
  return `The agent stopped with an unreviewed change to ${listFirst(named)}. Take the ticket through its review (P5) before you rely on it.`;
}

export class RiskReminder {
  readonly #seen = new Set<string>();
  #ticket: string | undefined;

  /** Each file is named once. Git and `uncommitted` tell what earlier sessions changed, and `changed` what this one did. */
  async due(
    ws: Workspace,
    active: ActiveTicket,
    changed: ReadonlySet<string>,
    uncommitted: () => string[],
  ): Promise<string | undefined> {
    const isFirstLook = this.#ticket !== active.ticket.id;
    this.#ticket = active.ticket.id;
    if (isFirstLook) this.#seen.clear();
    const earlier = isFirstLook && ws.gitDir ? await riskyChanges(ws, active, uncommitted()).catch(() => []) : [];
    const unseen = [...changed.union(new Set(earlier)).difference(this.#seen)];
    for (const path of unseen) this.#seen.add(path);
    const risky = unseen.filter(isRisky);
    return risky.length > 0 ? riskReminder(ws, active, risky) : undefined;
  }
}

// Where things stood when pi last stopped.

/** A result that waits for acceptance is left with a draft of its packet. */
export async function saveLastSession(ws: Workspace, state: TicketState, changed: Iterable<string>): Promise<void> {
  if (!isEnforced(state)) return;
  const isDue = ticketMeta(state.snapshot).waitsFor === 'acceptance';
  const lastSession = {
    ts: new Date().toISOString(),
    phase: phaseOf(state.snapshot),
    changed: [...changed].slice(-100),
    packet: isDue ? writePacket(ws, await buildPacket(ws, state), true) : undefined,
  };
  updateLocalRecord(ws, state.ticket.id, () => ({ lastSession }));
}

export function describeLastSession(ws: Workspace, { ticket, snapshot, steps }: ActiveTicket): string | undefined {
  const kept = readLocalRecord(ws, ticket.id).lastSession;
  const last = kept?.phase === phaseOf(snapshot) ? kept : undefined;
  if (!last && steps.length === 0) return undefined;
  const { pill, next } = ticketMeta(snapshot);
  const verdict = readActivity(ws, ticket.id)?.verdict;
  return joinLines(
    `${oneLine(ticket.id)} (${oneLine(ticket.title, 60)}) ${last ? `was left on ${last.ts.slice(0, 16).replace('T', ' ')} UTC` : 'stands'} in ${pill}.`,
    last && last.changed.length > 0 && `That session changed ${listFirst(last.changed, 5)}.`,
    verdict && !verdict.ok && `Last gate: ${oneLine(verdict.text, 160)}`,
    last?.packet && `A draft acceptance packet is in ${last.packet}.`,
    `Next: ${next[0]}.`,
  );
}
