// The page is a function of its state, drawn anew at most once a frame.

let painter = () => {};
let due = 0;

export function paintWith(paint: () => void) {
  painter = paint;
  redrawNow();
}

export function redraw() {
  due ||= requestAnimationFrame(redrawNow);
}

/** For a key, since the next may come within the frame and must find the page as this one left it. */
export function redrawNow() {
  cancelAnimationFrame(due);
  due = 0;
  painter();
}

/** Returns a function that computes again only when its arguments differ from the last. */
export function memo<A extends unknown[], R>(compute: (...args: A) => R): (...args: A) => R {
  let last: { args: A; result: R } | undefined;
  return (...args) => {
    if (!last?.args.every((arg, i) => arg === args[i])) last = { args, result: compute(...args) };
    return last.result;
  };
}
