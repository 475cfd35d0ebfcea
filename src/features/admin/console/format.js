// Numbers and times as the operator reads them. Times are in the browser's zone.

export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @type {(number: number) => string} */
export const count = (number) => number.toLocaleString();
/** @type {(number: number) => string} */
export const rounded = (number) => number.toLocaleString([], {maximumFractionDigits: number < 10 ? 1 : 0});
/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
/** @type {(numbers: number[]) => number} */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
/** @type {(seconds: number) => string} */
export const day = (seconds) => new Date(seconds * 1000).toLocaleDateString([], {dateStyle: 'medium'});
/** @type {(seconds: number) => string} */
export const moment = (seconds) => new Date(seconds * 1000).toLocaleString([], {dateStyle: 'medium', timeStyle: 'short'});

/** @param {number} seconds */
export function duration(seconds) {
  const [unit, size] = Object.entries({d: 86400, h: 3600, min: 60}).find(([, length]) => seconds >= length) || ['s', 1];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}
