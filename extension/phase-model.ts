// The setting `models`: the session changes its model as the ticket changes its phase.

import type { ExtensionContext } from '@earendil-works/pi-coding-agent';
import { phaseOf } from '../machines/snapshot.ts';
import type { TicketState } from '../src/state/ticket-state.ts';
import { settingsOrDefaults } from '../src/workspace/settings.ts';
import type { Session } from './session.ts';

/** The model to go back to in a phase that names none. It outlives a change of session, as the model itself may. */
let personsOwn: ExtensionContext['model'];
const lastNamed = new WeakMap<Session, string | undefined>();

/** It acts only when the name changes, so a model that the person picks stays until then. */
export async function followPhaseModel(session: Session, { snapshot }: TicketState): Promise<void> {
  const { pi, ctx, ws } = session;
  const phase = phaseOf(snapshot);
  const name = phase === null || phase === 'done' ? undefined : settingsOrDefaults(ws).models[phase];
  if (lastNamed.has(session) && lastNamed.get(session) === name) return;
  lastNamed.set(session, name);
  const [provider = '', ...id] = name?.split('/') ?? [];
  const model = name === undefined ? personsOwn : ctx.modelRegistry.find(provider, id.join('/'));
  personsOwn = name === undefined ? undefined : (personsOwn ?? ctx.model);
  const isSet = model !== undefined && (await pi.setModel(model));
  if (name !== undefined && !isSet)
    session.notifyOnce(
      `pi has no model "${name}", or no key for it, so ${phase} runs on the current model (see "models").`,
    );
}
