// Keeps the newest thing in view as a run goes on, until the reader scrolls up or opens something.

const NEAR = 24;

export function followGrowth(scroller, content) {
  let isFollowing = true;
  let lastTop = 0;

  function catchUp() {
    if (!isFollowing) return;
    // The start of a long answer or a file's card matters more than its end.
    const newest = content.querySelector(
      ".turn:last-child .answer:not(:empty), .upload:last-child",
    );
    const offset = newest?.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
    const limit = newest ? scroller.scrollTop + offset - 3 * NEAR : Infinity;
    scroller.scrollTop = Math.min(scroller.scrollHeight, limit);
    lastTop = scroller.scrollTop;
  }

  scroller.addEventListener("scroll", () => {
    const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    if (scroller.scrollTop < lastTop && below > 1) isFollowing = false;
    else if (scroller.scrollTop > lastTop && below < NEAR) isFollowing = true;
    lastTop = scroller.scrollTop;
  });
  content.addEventListener("click", ({ target }) => {
    if (target.closest("summary, .figure")) isFollowing = false;
  });
  new ResizeObserver(() => content.childElementCount && catchUp()).observe(content);

  return function resume() {
    isFollowing = true;
  };
}
