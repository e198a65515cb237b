// The pill in pi's footer, and the widget above its editor.
import type { ExtensionContext, Theme } from '@earendil-works/pi-coding-agent';
import { healthMeta, type LifecycleSnapshot, phaseOf, ticketMeta } from '../machines/snapshot.ts';
import { oneLine } from '../src/base/text.ts';
import { readActivity } from '../src/state/activity.ts';
import type { TicketState } from '../src/state/ticket-state.ts';
import type { Workspace } from '../src/workspace/workspace.ts';

const KEY = 'adlc';

function pillOf(theme: Theme, { ticket }: TicketState, snapshot: LifecycleSnapshot): string | undefined {
  const { pill, waiting } = ticketMeta(snapshot);
  const { health } = healthMeta(snapshot);
  const { cause, block } = snapshot.context;
  const parts = [
    snapshot.hasTag('locked') && theme.fg('error', `${pill}: ${oneLine(cause ?? '', 140)}`),
    snapshot.hasTag('enforcing') &&
      `${theme.fg('dim', oneLine(ticket?.id ?? '', 40))} ${theme.fg(waiting ? 'warning' : 'accent', block ? `${phaseOf(snapshot)} ${pill}` : pill)}`,
    health !== 'ok' && theme.fg(snapshot.hasTag('denied') ? 'error' : 'warning', health),
  ].filter(Boolean);
  return parts.length === 0 ? undefined : `${theme.fg('dim', 'ADLC')} ${parts.join(theme.fg('dim', ' · '))}`;
}

export class Footer {
  readonly #ws: Workspace;
  #drawn: LifecycleSnapshot | undefined;
  #isShowingProgress = false;

  constructor(ws: Workspace) {
    this.#ws = ws;
  }

  #widgetOf(theme: Theme, { ticket }: TicketState, snapshot: LifecycleSnapshot): string[] | undefined {
    const step = snapshot.hasTag('denied')
      ? healthMeta(snapshot).next[0]
      : (snapshot.hasTag('enforcing') || snapshot.hasTag('locked')) && ticketMeta(snapshot).next[0];
    if (!step) return undefined;
    const verdict = ticket && readActivity(this.#ws, ticket.id)?.verdict;
    const summary = oneLine((verdict?.holds?.[0]?.message ?? verdict?.text)?.split('\n', 1)[0] ?? '', 110);
    return [
      ...(verdict
        ? [`${theme.fg(verdict.ok ? 'success' : 'error', verdict.ok ? '✓' : '✗')} ${theme.fg('muted', summary)}`]
        : []),
      `${theme.fg('accent', '→')} ${theme.fg('muted', step)}`,
    ];
  }

  draw(ctx: ExtensionContext, state: TicketState, snapshot: LifecycleSnapshot): void {
    if (!ctx.hasUI || snapshot === this.#drawn || this.#isShowingProgress) return;
    this.#drawn = snapshot;
    ctx.ui.setStatus(KEY, pillOf(ctx.ui.theme, state, snapshot));
    ctx.ui.setWidget(KEY, this.#widgetOf(ctx.ui.theme, state, snapshot));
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
  invalidate(): void {
    this.#isShowingProgress = false;
    this.#drawn = undefined;
  }
}
