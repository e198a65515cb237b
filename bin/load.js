import { enableCompileCache } from 'node:module';

enableCompileCache();
const { createJiti } = await import('jiti');
export const load = (path) => createJiti(import.meta.url, { jsx: { runtime: 'automatic' } }).import(path);
