// Numbers and times, in the page's language.
import { h } from "./dom.js";
import { locale } from "./i18n.js";
import { t } from "./zh.js";

const PLAIN = new Intl.NumberFormat(locale, { maximumFractionDigits: 1 });
const COMPACT = new Intl.NumberFormat(locale, { notation: "compact", maximumFractionDigits: 1 });
const DATE_TIME = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });
const DATE = new Intl.DateTimeFormat(locale, { dateStyle: "medium" });
const RELATIVE = new Intl.RelativeTimeFormat(locale, { style: "short" });
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];

/** @param {number} value */
export const number = (value) => PLAIN.format(value);
/** @param {number} value */
export const compact = (value) => COMPACT.format(value);
/** @param {number} ms */
export const dateTime = (ms) => DATE_TIME.format(ms);

/** @param {number | null | undefined} usd Missing where the price is not known. */
export function money(usd) {
  if (usd === null || usd === undefined) return "–";
  const digits = usd > 0 && usd < 0.01 ? 4 : 2;
  return `$${usd.toLocaleString(locale, { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < MINUTE) return `${number(ms / 1000)} s`;
  if (ms < HOUR) return `${Math.floor(ms / MINUTE)} min ${Math.floor((ms % MINUTE) / 1000)} s`;
  return `${Math.floor(ms / HOUR)} h ${Math.floor((ms % HOUR) / MINUTE)} min`;
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(3, Math.floor(Math.log10(size || 1) / 3));
  return `${number(size / 1000 ** power)} ${["B", "kB", "MB", "GB"][power]}`;
}

/** @param {number} ms A moment, past or to come. */
export function relative(ms) {
  const ahead = ms - Date.now();
  const distance = Math.abs(ahead);
  if (distance < MINUTE) return ahead > 5000 ? RELATIVE.format(Math.round(ahead / 1000), "second") : t("just now");
  if (distance < HOUR) return RELATIVE.format(Math.trunc(ahead / MINUTE), "minute");
  if (distance < DAY) return RELATIVE.format(Math.trunc(ahead / HOUR), "hour");
  return distance < 14 * DAY ? RELATIVE.format(Math.trunc(ahead / DAY), "day") : DATE.format(ms);
}

/**
 * A relative time, which the frame keeps current.
 * @param {number} ms
 */
export function when(ms) {
  return h("time", { class: "when", datetime: new Date(ms).toISOString(), title: dateTime(ms) }, relative(ms));
}
