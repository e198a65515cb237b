// A ticket's pull request: finding it, its text, and opening or updating it.

import { checkedReports, MAX_BODY_BYTES, markdownOf } from '../../proof/index.ts';
import {
  branchOf,
  clip,
  commitMessage,
  git,
  gitList,
  isAncestor,
  isOurs,
  joinBlocks,
  listWorkRecords,
  notePull,
  pullNoteOf,
  type Workspace,
} from '../../repo/index.ts';
import { type ActiveTicket, idsWithSlices, type Step, stepsAt } from '../../ticket/index.ts';
import { firstSummary } from '../summary.ts';
import { isMerged, readFooting } from '../work/branch.ts';
import { type Forge, type Pull, unlessGone } from './forge.ts';
import { disarmed, issueOf } from './issues.ts';
import type { Remote } from './remote.ts';
import { inModelsWords } from './thread.ts';

const TEMPLATE = /^((\.(github|gitea|forgejo)|docs)\/)?pull_request_template(\.md|\.txt)?$/i;
const MAX_TEMPLATE_CHARS = 8000;
const MAX_TITLE_CHARS = 250;
/** Only this part of the body is ours. It names the step that it was written at. */
const OURS = /<!-- adlc-pi report (\w+) -->.*<!-- adlc-pi end -->/s;

export const reportedStep = ({ body }: Pull): string | undefined => OURS.exec(body)?.[1];

/** The ticket whose branch a pull request targets, if the trunk has that by now. */
export function mergedTarget(home: Workspace, remote: Remote, { base }: Pull): string | undefined {
  const [, id] = /^adlc\/(.+)/.exec(base) ?? [];
  return id && isMerged(home, id, remote.trunkRef) ? id : undefined;
}

/** Two do not count: one about an earlier attempt at the ticket, and one merged into a branch that was merged before it. */
export async function findPull(
  { home, forge, remote }: { readonly home: Workspace; readonly forge: Forge; readonly remote: Remote },
  id: string,
  steps: readonly Step[],
  branch: string = branchOf(id),
): Promise<Pull | undefined> {
  const noted = pullNoteOf(home, id);
  const read = noted && (await unlessGone(forge.pull(noted.number)));
  const known = read?.branch === branch ? read : undefined;
  const began = steps[0] && Date.parse(steps[0].ts);
  const pull = known?.state === 'open' ? known : ((await forge.pullFrom(branch, began)) ?? known);
  if (!pull) return undefined;
  const step = reportedStep(pull);
  const isOlder = pull.state !== 'open' && step && steps.length > 0 && !steps.some((each) => each.id === step);
  const isStranded =
    pull.state === 'merged' &&
    steps.length > 0 &&
    mergedTarget(home, remote, pull) &&
    stepsAt(home, remote.trunkRef, id).length === 0;
  return isOlder || isStranded ? undefined : notePull(home, id, pull);
}

/** The tickets that this one is built on, but for its own slices, by whether the trunk has them. */
export function basesOn(home: Workspace, remote: Remote, active: ActiveTicket): Record<'merged' | 'open', string[]> {
  const own = idsWithSlices(active);
  const bases = Object.keys(readFooting(home, active.ticket.id)?.tickets ?? {}).filter((id) => !own.includes(id));
  const merged = bases.filter((id) => isMerged(home, id, remote.trunkRef));
  return { merged, open: bases.filter((id) => !merged.includes(id)) };
}

/** The trunk, or the branch of the ticket that holds all of `bases`. Undefined while there is none: then it waits. */
export function targetOf(home: Workspace, remote: Remote, bases: readonly string[]): string | undefined {
  if (bases.length === 0) return remote.trunk;
  const holds = (id: string, other: string): boolean =>
    id === other ||
    Object.hasOwn(readFooting(home, id)?.tickets ?? {}, other) ||
    isAncestor(home, branchOf(other), branchOf(id));
  const top = bases.find((id) => pullNoteOf(home, id)?.state === 'open' && bases.every((other) => holds(id, other)));
  return top && branchOf(top);
}

async function templateAt(home: Workspace, ref: string): Promise<string> {
  const paths = await gitList(home, [
    'ls-tree',
    '-z',
    '--name-only',
    ref,
    './',
    '.github/',
    '.gitea/',
    '.forgejo/',
    'docs/',
  ]);
  const path = paths.find((each) => TEMPLATE.test(each));
  const text = path ? await git(home, ['cat-file', 'blob', `${ref}:${path}`]) : '';
  // Gitea's templates may open with settings.
  return clip(text.replace(/^\uFEFF?(---\r?\n.*?\n---\r?\n)?/s, '').trim(), MAX_TEMPLATE_CHARS);
}

export interface Delivery {
  /** The person's checkout. */
  readonly home: Workspace;
  /** Where the ticket's files are. */
  readonly ws: Workspace;
  readonly active: ActiveTicket;
  /** The tickets to report on. */
  readonly ids: readonly string[];
  readonly branch: string;
  readonly base: string;
}

/** `rest` is what the body holds beside our part. */
async function ourPart({ home, ws, active, ids, base }: Delivery, remote: Remote, rest: string): Promise<string> {
  const issues = active.store.tickets.flatMap((ticket) => (ids.includes(ticket.id) && issueOf(ticket)) || []);
  const below = listWorkRecords(home).find(({ id }) => branchOf(id) === base);
  const number = below && pullNoteOf(home, below.id)?.number;
  const lead = joinBlocks(
    `<!-- adlc-pi report ${active.steps.at(-1)?.id} -->`,
    issues.map((number) => `Closes #${number}`).join('\n'),
    base !== remote.trunk &&
      `This is built on ${number ? `#${number}` : `\`${base}\``}. Merge that first: this then moves to \`${remote.trunk}\`.`,
    inModelsWords(firstSummary(active.steps)),
  );
  const reports = await checkedReports(ws, ids);
  const textIn = (bytes: number): string => {
    const report = disarmed(markdownOf(reports, bytes));
    // The title of a single report would only repeat that of the pull request.
    const text = reports.length === 1 ? report.replace(/^## .*\n+/, '') : report;
    return joinBlocks(
      lead,
      text,
      'Written by adlc-pi. `adlc-pi verify` on this branch runs the tests and checks again.',
      '<!-- adlc-pi end -->',
    );
  };
  const room = MAX_BODY_BYTES - Buffer.byteLength(lead + rest) - 200;
  const text = textIn(room);
  // Disarming adds bytes, at most two for each.
  return Buffer.byteLength(text + rest) < MAX_BODY_BYTES - 10 ? text : textIn(room / 3);
}

/** Opens the pull request, or brings `known` up to date. What people wrote in its body and title stays. */
export async function writePull(forge: Forge, remote: Remote, delivery: Delivery, known?: Pull): Promise<Pull> {
  const { home, active, branch, base } = delivery;
  const [{ id }, title] = [active.ticket, firstSummary(active.steps)?.subject || active.ticket.title];
  if (known) {
    const ours = await ourPart(delivery, remote, known.body.replace(OURS, ''));
    const body = OURS.test(known.body) ? known.body.replace(OURS, () => ours) : joinBlocks(known.body, ours);
    const isRetargeted = known.base !== base && known.base.startsWith('adlc/');
    if (body !== known.body || isRetargeted)
      await forge.updatePull(known.number, { body, ...(isRetargeted && { base }) });
    return notePull(home, id, known);
  }
  const template = await templateAt(home, remote.trunkRef);
  const rest = template && `---\n\n${template}`;
  const changed = await gitList(home, ['diff', '-z', '--name-only', `origin/${base}...origin/${branch}`]);
  const [subject = title] = commitMessage(home, { id, title, paths: changed.filter((path) => !isOurs(path)) }).split(
    '\n',
  );
  const body = joinBlocks(await ourPart(delivery, remote, rest), rest);
  return notePull(home, id, await forge.openPull(branch, { title: clip(subject, MAX_TITLE_CHARS), body, base }));
}
