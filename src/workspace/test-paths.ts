/** By the usual names, whether a path is a test or lies among tests. */
export const isTestPath = (path: string): boolean =>
  /(^|\/)(tests?|specs?|__tests__|e2e)\/|[._-](test|spec)\.\w+$|(^|\/)(test_|conftest\.py$)/.test(path);
