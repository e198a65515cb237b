// A ticket and its record: the store, the ledger, the state that its steps replay to, and whose file each path is.

export * from './activity.ts';
export * from './append.ts';
export * from './candidate.ts';
export * from './chain.ts';
export * from './denies.ts';
export * from './evidence.ts';
export * from './history.ts';
export * from './ledger.ts';
export * from './local-record.ts';
export * from './migrations.ts';
export * from './ownership.ts';
export * from './redact.ts';
export * from './request-list.ts';
export * from './risk.ts';
export * from './state.ts';
export * from './status.ts';
export * from './steps.ts';
export * from './store.ts';
export * from './store-changes.ts';
export * from './stored-freeze.ts';
export * from './ticket.ts';
export * from './ticket-text.ts';
export * from './unused-copies.ts';
