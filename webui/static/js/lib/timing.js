export const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

/** Calls `action` once calls have paused. `.flush()` runs a waiting call now; `.cancel()` drops it. */
export function afterPause(milliseconds, action) {
  let timer = null;
  const call = () => {
    clearTimeout(timer);
    timer = setTimeout(call.flush, milliseconds);
  };
  call.cancel = () => {
    clearTimeout(timer);
    timer = null;
  };
  call.flush = () => {
    if (timer === null) return;
    call.cancel();
    action();
  };
  return call;
}

/** Calls `action` at most once a frame. */
export function perFrame(action) {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      action();
    });
  };
}
