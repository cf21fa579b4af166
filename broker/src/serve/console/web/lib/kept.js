// What the browser keeps. If its storage is turned off, that lasts until the page is left.

/** @param {() => Storage} storage */
function shelf(storage) {
  /** @type {Map<string, string | null>} */
  const spare = new Map();
  return {
    /** @param {string} name */
    get(name) {
      try {
        return spare.has(name) ? (spare.get(name) ?? null) : storage().getItem(name);
      } catch {
        return null;
      }
    },
    /**
     * @param {string} name
     * @param {string | null} value
     */
    set(name, value) {
      try {
        if (value === null) storage().removeItem(name);
        else storage().setItem(name, value);
        spare.delete(name);
      } catch {
        spare.set(name, value);
      }
    },
  };
}

export const kept = shelf(() => localStorage);
export const keptInTab = shelf(() => sessionStorage);
