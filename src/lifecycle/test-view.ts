// The gate's view of the tests, for the model or the person. It takes no step and records nothing.

import { AdlcError } from '../base/errors.ts';
import { joinLines } from '../base/text.ts';
import { awaitsAdoption } from '../guard/adoption.ts';
import { takeFreeze } from '../rails/freeze.ts';
import { describeRed } from '../rails/red.ts';
import { describeTests, quoteMessages } from '../rails/test-text.ts';
import { findWritten } from '../rails/written-rails.ts';
import { changeOf } from '../state/change.ts';
import { requireTicket } from '../state/ticket-state.ts';
import type { Host, Outcome } from '../workspace/host.ts';
import { GateRun } from './gate-run.ts';
import { listHolds } from './gate-text.ts';
import { checkGreen } from './gates/green-check.ts';
import { checkWritten } from './gates/rails.ts';
import { checkRed } from './gates/red-check.ts';
import { holdRecord } from './hold-text.ts';

async function viewRed(run: GateRun): Promise<string> {
  const change = await changeOf(run.ws, run.active);
  const written = await findWritten(run.ws, run.active, change);
  await run.check('rails written', (check) => checkWritten(run, check, written));
  if (run.hasFailed) return '';
  const red = await run.check('tests fail', (check) => checkRed(run, check, change, written));
  if (!red || red.holds.length > 0) return '';
  return joinLines(
    describeRed(red),
    red.failing.length + red.waiting.length > 0 && quoteMessages(red.failing, red.waiting),
  );
}

async function viewGreen(run: GateRun): Promise<string> {
  const { ws, active } = run;
  const freeze = awaitsAdoption(active) ? await takeFreeze(ws, active.ticket) : active.snapshot.context.freeze;
  if (!freeze) throw new AdlcError('The gates judge tests from P3 on. Until then, run the test command yourself.');
  const { tests } = await checkGreen(run, await changeOf(ws, active), freeze);
  return tests && !run.hasFailed ? describeTests(tests) : '';
}

export async function viewTests(host: Host, id?: string): Promise<Outcome> {
  const active = requireTicket(host.ws, id);
  const run = new GateRun(host, active);
  const wantsRed = active.snapshot.hasTag('writesRails');
  const seen = await (wantsRed ? viewRed(run) : viewGreen(run));
  const { holds } = run;
  const ok = holds.length === 0;
  const text = joinLines(
    `The tests are ${ok ? '' : 'not '}${wantsRed ? 'red' : 'green'} as the gate judges them. No step was taken.`,
    listHolds(holds),
    seen,
  );
  const outcome = { ok, text, holds: holds.map(holdRecord) };
  run.publish(outcome);
  return outcome;
}
