// The engine loads just after pi has started, not as part of its start. An event that comes sooner waits for it.
import type { ExtensionAPI, ExtensionContext, SessionStartEvent } from '@earendil-works/pi-coding-agent';
import type { Lifetime } from './lifetime.ts';

const LOAD_AFTER_MS = 30;

export class LazySession {
  current: Lifetime | undefined;
  readonly #pi: ExtensionAPI;
  #start: SessionStartEvent | undefined;
  #loading: Promise<Lifetime> | undefined;

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
  }

  begin(event: SessionStartEvent, ctx: ExtensionContext): void {
    this.#start = event;
    // A failure to load comes up again at the first tool call, which it blocks.
    setTimeout(() => this.#loading ?? this.get(ctx).catch(() => {}), LOAD_AFTER_MS);
  }

  async get(ctx: ExtensionContext): Promise<Lifetime> {
    this.#loading ??= import('./lifetime.ts').then(({ Lifetime }) => new Lifetime(this.#pi, ctx, this.#start));
    this.current = await this.#loading;
    this.current.session.ctx = ctx;
    return this.current;
  }
}
