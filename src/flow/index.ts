// What moves a ticket: each phase's gate, the person's decisions, an agent's session, and unattended work.

export { type AdvanceOptions, viewTests } from './advance.ts';
export { type Accepted, accept, acceptOnEvidence } from './decisions/acceptance.ts';
export { approveSpec } from './decisions/approval.ts';
export { finishCommit } from './decisions/finish-commit.ts';
export { answerProposal } from './decisions/proposal.ts';
export { SHAPE } from './decisions/shaping.ts';
export { editTicket, pickTicket, putAside, reopen, reopeningIn } from './decisions/tickets.ts';
export { draftTicket, parseRoute, type TicketDraft, triage } from './decisions/triage.ts';
export { describeForecast, forecastMerges, routeModel } from './forecast.ts';
export { connectForge, forgeAddress, webAddressOf } from './forge/connect.ts';
export type { Forge } from './forge/forge.ts';
export { block, dismiss, next, parsePhase, rollback } from './next.ts';
export { describeLastSession, saveLastSession, watchPersonCommand } from './session/notices.ts';
export { Supervisor } from './session/supervisor.ts';
export { stayAwake } from './work/away.ts';
export { acceptAndMerge, tidyMerged } from './work/merge.ts';
export { clockTime, DEFAULT_MAX_COST, DEFAULT_MAX_TOKENS, Night, type NightOptions, parseUntil } from './work/night.ts';
export { type WorkRow, workRow, workRows } from './work/overview.ts';
export { type Job, planWork } from './work/plan.ts';
export { classOf } from './work/provider.ts';
export { runAll } from './work/schedule.ts';
export { TicketRun } from './work/ticket-run.ts';
export { mayRunTests, showsClash, type Turn, takeTurn } from './work/turns.ts';
export { Watch } from './work/watch.ts';
export type { RequestEnded, RequestWanted } from './work/worker.ts';
