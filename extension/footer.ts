// The pill in pi's footer, and the widget above its editor.

import type { ExtensionContext, Theme } from '@earendil-works/pi-coding-agent';
import { healthMeta, type LifecycleSnapshot, ticketMeta } from '../machines/snapshot.ts';
import { isText, oneLine, type Workspace } from '../src/repo/index.ts';
import { currentActivity, describeCheck, type TicketState } from '../src/ticket/index.ts';

const KEY = 'adlc';

function pillOf(theme: Theme, { ticket, away }: TicketState, snapshot: LifecycleSnapshot): string | undefined {
  const { pill, waitsFor } = ticketMeta(snapshot);
  const { health } = healthMeta(snapshot);
  const { cause } = snapshot.context;
  const parts = [
    away && theme.fg('dim', `${pill}: ${oneLine(cause ?? '', 140)}`),
    snapshot.hasTag('locked') && theme.fg('error', `${pill}: ${oneLine(cause ?? '', 140)}`),
    (snapshot.hasTag('enforcing') || waitsFor) &&
      `${theme.fg('dim', oneLine(ticket?.id ?? '', 40))} ${theme.fg(waitsFor ? 'warning' : 'accent', pill)}`,
    health !== 'ok' && theme.fg(snapshot.hasTag('denied') ? 'error' : 'warning', health),
  ].filter(Boolean);
  return parts.length === 0 ? undefined : `${theme.fg('dim', 'ADLC')} ${parts.join(theme.fg('dim', ' · '))}`;
}

export class Footer {
  readonly #ws: Workspace;
  #drawn: { snapshot: LifecycleSnapshot; stamp: string } | undefined;
  #isShowingProgress = false;

  constructor(ws: Workspace) {
    this.#ws = ws;
  }

  #widgetOf(theme: Theme, state: TicketState, snapshot: LifecycleSnapshot): string[] | undefined {
    const step = snapshot.hasTag('denied')
      ? healthMeta(snapshot).next[0]
      : (snapshot.hasTag('enforcing') || snapshot.hasTag('locked')) && ticketMeta(snapshot).next[0];
    if (!step) return undefined;
    const activity = currentActivity(this.#ws, state);
    const verdict = activity?.verdict;
    const summary = oneLine((verdict?.holds?.[0]?.message ?? verdict?.text)?.split('\n', 1)[0] ?? '', 110);
    const running = activity && !verdict && activity.checks.findLast(({ status }) => status === 'running');
    return [
      verdict && `${theme.fg(verdict.ok ? 'success' : 'error', verdict.ok ? '✓' : '✗')} ${theme.fg('muted', summary)}`,
      running && theme.fg('muted', oneLine(describeCheck(running), 110)),
      `${theme.fg('accent', '→')} ${theme.fg('muted', step)}`,
    ].filter(isText);
  }

  /** `looksForGates` also picks up a gate that ran elsewhere, such as in a terminal, and moved nothing. */
  draw(ctx: ExtensionContext, state: TicketState, snapshot: LifecycleSnapshot, looksForGates = false): void {
    if (!ctx.hasUI || (snapshot === this.#drawn?.snapshot && !looksForGates)) return;
    const [pill, widget] = [pillOf(ctx.ui.theme, state, snapshot), this.#widgetOf(ctx.ui.theme, state, snapshot)];
    const stamp = JSON.stringify([pill, widget]);
    const isNew = stamp !== this.#drawn?.stamp;
    this.#drawn = { snapshot, stamp };
    if (isNew) ctx.ui.setStatus(KEY, pill);
    if (isNew && !this.#isShowingProgress) ctx.ui.setWidget(KEY, widget);
  }

  /** A gate that no tool call is showing takes the widget's place while it runs. */
  showProgress(ctx: ExtensionContext, lines: readonly string[]): void {
    this.#isShowingProgress = true;
    if (ctx.hasUI)
      ctx.ui.setWidget(
        KEY,
        [...lines.slice(-8).map((line) => oneLine(line, 110)), 'Esc stops it'].map((line) =>
          ctx.ui.theme.fg('muted', line),
        ),
      );
  }

  /** After a gate has run, the verdict is new even where the state is not. */
  endProgress(): void {
    this.#isShowingProgress = false;
    this.#drawn = undefined;
  }
}
