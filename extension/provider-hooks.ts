// The hooks through which other extensions see and change the session's requests, such as one that redacts them.

import type { ModelsSimpleStreamOptions } from '@earendil-works/pi-ai';
import { type ExtensionContext, ExtensionRunner } from '@earendil-works/pi-coding-agent';
import { AdlcError } from '../src/repo/index.ts';

export type ProviderHooks = Required<
  Pick<ModelsSimpleStreamOptions, 'onPayload' | 'onResponse' | 'onProviderStreamEvent' | 'transformHeaders'>
>;

/**
 * pi runs the hooks for its own agent only, and hands an extension no way to run them. But each getter of a context
 * first asks its runner whether it is active, and that call shows which runner it is.
 */
function runnerOf(ctx: ExtensionContext): ExtensionRunner {
  const prototype = ExtensionRunner.prototype as unknown as { assertActive(this: ExtensionRunner): void };
  const { assertActive } = prototype;
  let runner: ExtensionRunner | undefined;
  prototype.assertActive = function () {
    runner = this;
    assertActive.call(this);
  };
  try {
    void ctx.cwd;
  } finally {
    prototype.assertActive = assertActive;
  }
  if (runner) return runner;
  throw new AdlcError('the provider hooks of this version of pi cannot be reached, so nothing was sent');
}

export function providerHooks(ctx: ExtensionContext): ProviderHooks {
  const runner = runnerOf(ctx);
  return {
    transformHeaders: (headers) => runner.emitBeforeProviderHeaders(headers),
    onPayload: (payload) => runner.emitBeforeProviderRequest(payload),
    onResponse: async ({ status, headers }) => {
      await runner.emit({ type: 'after_provider_response', status, headers });
    },
    onProviderStreamEvent: async (data, { provider, api, id }) => {
      if (runner.hasHandlers('provider_stream_event'))
        await runner.emit({ type: 'provider_stream_event', data, provider, api, model: id });
    },
  };
}
