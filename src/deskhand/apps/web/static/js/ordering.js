// Sorts cells, which are text. Numbers compare exactly, however many digits they have.

const DECIMAL = /^-?\d+(\.\d+)?$/;

/** The indexes of `cells` in order. Missing values come last either way, and ties keep their order. */
export function ordered(cells, { numeric, descending, locale }) {
  const compare = numeric ? compareNumbers : new Intl.Collator(locale, { numeric: true }).compare;
  const isMissing = (cell) => cell === null || (numeric && Number.isNaN(roughly(cell)));
  return [...cells.keys()].sort((first, second) => {
    const [a, b] = [cells[first], cells[second]];
    if (isMissing(a) || isMissing(b)) return isMissing(a) - isMissing(b);
    return descending ? compare(b, a) : compare(a, b);
  });
}

function compareNumbers(a, b) {
  if (!DECIMAL.test(a) || !DECIMAL.test(b)) return sign(roughly(a), roughly(b));
  const places = Math.max(a.length, b.length);
  return sign(scaled(a, places), scaled(b, places));
}

function scaled(decimal, places) {
  const [whole, fraction = ""] = decimal.split(".");
  return BigInt(whole + fraction.padEnd(places, "0"));
}

function roughly(cell) {
  return Number(cell.replace(/inf$/, "Infinity"));
}

function sign(a, b) {
  return (a > b) - (a < b);
}
