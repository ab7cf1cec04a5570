// Waits and repeats that end with the view, and rest while the tab is hidden.

/**
 * Resolves after the time, or as soon as the signal fires.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 * @returns {Promise<unknown>}
 */
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve(undefined);
    const over = new AbortController();
    signal.addEventListener("abort", resolve, { signal: over.signal });
    setTimeout(() => resolve(over.abort()), milliseconds);
  });
}

export async function whenVisible() {
  if (document.hidden)
    await new Promise((shown) => document.addEventListener("visibilitychange", shown, { once: true }));
}

/**
 * Does the work every few seconds. A failure is left to the next time; the frame says when the server is away.
 * @param {() => Promise<unknown>} work
 * @param {AbortSignal} signal
 */
export async function poll(work, signal, milliseconds = 4000) {
  for (;;) {
    await pause(milliseconds, signal);
    await whenVisible();
    if (signal.aborted) return;
    await work().catch(() => {});
  }
}

/**
 * A function that does the work once before the next paint, however often it is called.
 * @param {() => void} work
 */
export function perFrame(work) {
  let planned = false;
  return () => {
    if (planned) return;
    planned = true;
    requestAnimationFrame(() => {
      planned = false;
      work();
    });
  };
}
