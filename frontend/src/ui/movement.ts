/** Tells `SteadyButton` when an element moves on the screen or is uncovered, whatever the cause but scrolling. */

interface Place {
  /** Its box in the window. */
  screen: string;
  /** What scrolling leaves alone: its position in the content, and the height of all that contains it. */
  layout: string;
  /** By a dialog or a banner. */
  covered: boolean;
}

interface Watch {
  place: Place;
  reflowedAt: number;
  onMove(): void;
}

/** Scrolling this soon after a reflow is the page's own: it got shorter, or the chat follows its end. */
const OWN_SCROLL_MS = 250;
const watched = new Map<Element, Watch>();
let stopObserving: (() => void) | undefined;

/** Gives a function that ends the watch. */
export function watchMovement(element: Element, onMove: () => void): () => void {
  if (watched.size === 0) stopObserving = observePage();
  watched.set(element, { place: placeOf(element), reflowedAt: performance.now(), onMove });
  return () => {
    watched.delete(element);
    if (watched.size === 0) stopObserving?.();
  };
}

/** Reports a move now, without waiting for the next frame. */
export function checkMovement(element: Element): void {
  const watch = watched.get(element);
  if (!watch) return;
  const [before, place, now] = [watch.place, placeOf(element), performance.now()];
  watch.place = place;
  if (place.layout !== before.layout) watch.reflowedAt = now;
  const pushed = now - watch.reflowedAt < OWN_SCROLL_MS;
  const uncovered = before.covered && !place.covered;
  if (place.screen === before.screen ? uncovered : pushed) watch.onMove();
}

function placeOf(element: Element): Place {
  const { x, y, width, height } = element.getBoundingClientRect();
  let [left, top] = [x, y];
  const heights = [];
  for (let parent = element.parentElement; parent; parent = parent.parentElement) {
    left += parent.scrollLeft;
    top += parent.scrollTop;
    heights.push(parent.scrollHeight);
  }
  const onTop = document.elementFromPoint(x + width / 2, y + height / 2);
  return {
    screen: [x, y, width, height].map(Math.round).join(),
    layout: [left, top, ...heights].map(Math.round).join(),
    covered: onTop !== null && !element.contains(onTop),
  };
}

/** Measures at most once a frame, and not at all while the page is still. */
function observePage(): () => void {
  let frame = 0;
  const measureSoon = () => {
    frame ||= requestAnimationFrame(() => {
      frame = 0;
      for (const element of watched.keys()) checkMovement(element);
    });
  };
  const [mutations, sizes] = [new MutationObserver(measureSoon), new ResizeObserver(measureSoon)];
  mutations.observe(document.body, { subtree: true, childList: true, characterData: true, attributes: true });
  sizes.observe(document.body);
  window.addEventListener("scroll", measureSoon, { capture: true, passive: true });
  return () => {
    cancelAnimationFrame(frame);
    mutations.disconnect();
    sizes.disconnect();
    window.removeEventListener("scroll", measureSoon, { capture: true });
  };
}
