// The gate's view of the tests, for the model or the person. It takes no step and records nothing.

import { awaitsAdoption } from '../guard/guard-adoption.ts';
import { AdlcError } from '../repo/errors.ts';
import type { Host, Outcome } from '../repo/host.ts';
import { joinLines } from '../repo/text.ts';
import { takeFreeze } from '../tests/freeze.ts';
import { describeRed } from '../tests/red.ts';
import { describeTests, quoteMessages } from '../tests/test-text.ts';
import { findWritten } from '../tests/written-rails.ts';
import { changeOf } from '../ticket/candidate.ts';
import { requireTicket } from '../ticket/state.ts';
import { GateRun } from './gates/gate-run.ts';
import { checkGreen } from './gates/green.ts';
import { listHolds } from './gates/lifecycle-gate-text.ts';
import { holdRecord } from './gates/lifecycle-hold-text.ts';
import { checkWritten } from './gates/rails.ts';
import { checkRed } from './gates/red.ts';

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
