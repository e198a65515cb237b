// The package's exports for programs that do not load TypeScript from node_modules. The types are the source's.
import './load.js';

export const {
  lifecycleMachine,
  reviewLoopMachine,
  INITIAL,
  after,
  phaseOf,
  ticketMeta,
  healthMeta,
  PHASES,
  PHASE_NAMES,
  ROUTES,
  ROUTE_HINTS,
} = await import('../machines/index.ts');
