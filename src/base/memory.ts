import { MIB } from './files.ts';

/** A forced collection makes the next ones more frequent, which costs more than it saves in a smaller process. */
const WORTH_RELEASING_BYTES = 256 * MIB;

/**
 * Hands freed memory back to the system now, where V8 would wait for an idle moment. pi forks for each shell command,
 * and a fork takes time in proportion to the memory held. A runtime without the inspector simply keeps it.
 */
export async function releaseMemory(): Promise<void> {
  if (process.memoryUsage.rss() < WORTH_RELEASING_BYTES) return;
  try {
    const session = new (process.getBuiltinModule('node:inspector/promises').Session)();
    session.connect();
    await session.post('HeapProfiler.collectGarbage');
    setImmediate(() => session.disconnect());
  } catch {}
}
