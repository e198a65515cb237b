// Everything that the viewer shows, read at one moment.

import { INITIAL } from '../../machines/snapshot.ts';
import { workRows } from '../../src/flow/index.ts';
import {
  type Bands,
  catching,
  isBadInput,
  listWorkRecords,
  localPath,
  readLog,
  settingsOrDefaults,
  stampOf,
  type Workspace,
} from '../../src/repo/index.ts';
import {
  type Activity,
  entriesFor,
  hasStore,
  LOCAL_RECORDS,
  loadTicketState,
  loadWholeStore,
  readActivity,
  readLedger,
  type Spent,
  type Status,
  spendOf,
  statusOf,
  storeStamp,
  type TicketState,
  totalOf,
} from '../../src/ticket/index.ts';
import { type Stage, stagesOf } from './pipeline.ts';
import {
  findingItems,
  guardItems,
  type Item,
  reportItems,
  spendItems,
  ticketItems,
  timelineItems,
  workItems,
} from './tabs.ts';

export const TABS = ['Timeline', 'Guard', 'Findings', 'Tickets', 'Tokens', 'Report', 'Work'] as const;
export type Tab = (typeof TABS)[number];

export interface ViewerState {
  readonly status: Status;
  readonly isSetUp: boolean;
  readonly stages: readonly Stage[];
  readonly activity: Activity | undefined;
  readonly bands: Bands;
  readonly spent: Spent;
  readonly tabs: Readonly<Record<Tab, readonly Item[]>>;
}

/** The last tab is there only once `adlc-pi work` has taken a ticket. */
export const tabsOf = (view: ViewerState): readonly Tab[] => (view.tabs.Work.length > 0 ? TABS : TABS.slice(0, -1));

/** With no ticket of their own in hand, the person has come for what `work` does. */
export const showsOnlyWork = ({ status, tabs }: ViewerState): boolean =>
  tabs.Work.length > 0 && !status.ticket && status.enforcement === 'inert';

/** The view of one named ticket leaves the others out. */
const workShown = (ws: Workspace, id?: string): Item[] => (id === undefined ? workItems(workRows(ws)) : []);

export function readView(ws: Workspace, id?: string, work: readonly Item[] = workShown(ws, id)): ViewerState {
  const state = loadTicketState(ws, id);
  const { ticket, steps, snapshot } = state;
  const status = statusOf(ws, id, state);
  const spend = spendOf(ws, state);

  const ledger = catching(isBadInput, () => readLedger(ws));
  const inWork = new Set(
    listWorkRecords(ws).flatMap((record) => (record.stage && record.path !== ws.root ? record.id : [])),
  );
  return {
    status,
    isSetUp: hasStore(ws),
    stages: stagesOf(steps, status),
    activity: ticket && readActivity(ws, ticket.id),
    bands: settingsOrDefaults(ws).bands,
    spent: totalOf(spend),
    tabs: {
      Timeline: ticket && ledger ? timelineItems(entriesFor(ledger, ticket.id)) : [],
      Guard: guardItems(readLog(ws).filter((entry) => !ticket || !entry.ticket || entry.ticket === ticket.id)),
      Findings: findingItems(snapshot.context),
      Tickets:
        (ledger && catching(isBadInput, () => ticketItems(loadWholeStore(ws).tickets, ledger, ticket?.id, inWork))) ??
        [],
      Tokens: spendItems(spend),
      Report: (ticket && ledger && catching(isBadInput, () => reportItems(ws, ticket, ledger))) ?? [],
      Work: work,
    },
  };
}

/** Returns a function that gives the same view until something in it has changed. A call only stats a few dozen files. */
export function followView(ws: Workspace, id?: string): () => ViewerState {
  let last: { state: TicketState; ledger: unknown; stamp: string; view: ViewerState } | undefined;
  return () => {
    // A ticket that has just been finished is no longer active, and stays on the screen until the next one.
    const finished = last?.view.status.ticket?.id;
    const stays =
      id === undefined &&
      finished !== undefined &&
      loadTicketState(ws).snapshot === INITIAL &&
      loadTicketState(ws, finished).snapshot.hasTag('finished');
    const shown = stays ? finished : id;
    const state = loadTicketState(ws, shown);
    const ledger = catching(isBadInput, () => readLedger(ws));
    const local = ['log.jsonl', 'activity', LOCAL_RECORDS].map((name) => stampOf(localPath(ws, name)));
    const work = workShown(ws, id);
    const stamp = JSON.stringify([
      work,
      statusOf(ws, shown, state),
      state.ticket && readActivity(ws, state.ticket.id),
      local,
      storeStamp(ws, ''),
    ]);
    if (last?.stamp !== stamp || last.ledger !== ledger || last.state.ticket !== state.ticket)
      last = { state, ledger, stamp, view: readView(ws, shown, work) };
    return last.view;
  };
}
