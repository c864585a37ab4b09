// Line icons on a grid of 24.
import { svg } from "./dom.js";

/** @type {(x: number, y: number, r: number) => string} */
const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
/** @type {(x: number, y: number, width: number, height: number) => string} */
const box = (x, y, width, height) =>
  `M${x + 2} ${y}h${width - 4}q2 0 2 2v${height - 4}q0 2-2 2h${4 - width}q-2 0-2-2v${4 - height}q0-2 2-2z`;
const RING = circle(12, 12, 9);

const PATHS = {
  overview: box(4, 4, 6.5, 9) + box(13.5, 4, 6.5, 5) + box(4, 16, 6.5, 4.5) + box(13.5, 12, 6.5, 8.5),
  chat: "M7 4.5h10q3.5 0 3.5 3.5v5.5q0 3.5-3.5 3.5h-5.5l-4.5 3.5v-3.5q-3.5 0-3.5-3.5v-5.5q0-3.5 3.5-3.5z",
  timeline: "M4 6h8M8 12h9M13 18h7",
  inbox: "M3.5 13l2.5-8h12l2.5 8v4.5q0 2-2 2h-13q-2 0-2-2zM3.5 13h5l1.5 2.5h4l1.5-2.5h5",
  jobs: `${box(4, 5, 16, 15)}M4 10h16M8.5 3v4M15.5 3v4M9.5 15l1.8 1.8 3.2-3.4`,
  knowledge: "M12 6.5q-3-2.5-8.5-1.5v13q5.5-1 8.5 1.5q3-2.5 8.5-1.5v-13q-5.5-1-8.5 1.5v13",
  logs: "M4 6h.01M4 12h.01M4 18h.01M8.5 6h11.5M8.5 12h11.5M8.5 18h7",
  settings: `M4 7.5h8.5M17.5 7.5h2.5M4 16.5h2.5M11.5 16.5h8.5${circle(15, 7.5, 2.5)}${circle(9, 16.5, 2.5)}`,
  alert: "M12 4l9 15.5h-18zM12 10v4M12 16.8v.01",
  attach: "M19 11.5l-7 7a4.6 4.6 0 0 1-6.5-6.5l7.5-7.5a3 3 0 0 1 4.3 4.3l-7.3 7.3a1.4 1.4 0 0 1-2-2l6.5-6.5",
  back: "M14.5 6l-6 6 6 6",
  bolt: "M13 3l-8 10.5h6.5l-.5 7.5 8-10.5h-6.5z",
  check: "M5 12.5l4.5 4.5 9.5-10",
  clock: `${RING}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6l-12 12",
  copy: `${box(9, 9, 11, 11)}M5.5 15q-1.5-.3-1.5-2v-7q0-2 2-2h7q1.7 0 2 1.5`,
  device: `${box(3, 4.5, 18, 12)}M8.5 20h7M12 16.5v3.5`,
  down: "M6 9.5l6 6 6-6",
  devices: "M15 17H3V5h16v3M7 20h6M16 11h5v9h-5z",
  edit: "M4 20l1-4.5 11-11 3.5 3.5-11 11zM13.5 7l3.5 3.5",
  file: "M13.5 3.5h-6q-2 0-2 2v13q0 2 2 2h9q2 0 2-2v-10zM13.5 3.5v5h5",
  globe: `${RING}M3 12h18M12 3q-8 9 0 18q8-9 0-18`,
  graph: `${box(3, 4, 7, 6) + box(14, 14, 7, 6)}M6.5 10v4q0 3 3 3h4.5`,
  image: `${box(3.5, 4.5, 17, 15) + circle(9, 10, 1.3)}M5 19l10-7 5.5 4`,
  info: `${RING}M12 11v5M12 8v.01`,
  logout: "M10 4h-3.5q-2 0-2 2v12q0 2 2 2h3.5M10 12h10M16 8l4 4-4 4",
  menu: "M4 7h16M4 12h16M4 17h16",
  moon: "M20 14.5a8.5 8.5 0 1 1-10.5-10.5a7 7 0 0 0 10.5 10.5z",
  next: "M9.5 6l6 6-6 6",
  pause: "M8.5 5v14M15.5 5v14",
  play: "M7.5 5l11.5 7-11.5 7z",
  plug: "M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  plus: "M12 5v14M5 12h14",
  redo: "M15 5l4.5 4.5-4.5 4.5M19.5 9.5h-10a5 5 0 0 0 0 10h3",
  search: `${circle(11, 11, 6.5)}M16 16l4.5 4.5`,
  send: "M12 19v-14M6 11l6-6 6 6",
  shield: "M12 3.5l7.5 2.5v5.5q0 6.5-7.5 9.5q-7.5-3-7.5-9.5v-5.5z",
  spark: "M12 3.5q1 7.5 8.5 8.5q-7.5 1-8.5 8.5q-1-7.5-8.5-8.5q7.5-1 8.5-8.5z",
  stop: box(6.5, 6.5, 11, 11),
  sun: `${circle(12, 12, 4)}M12 2.5v2M12 19.5v2M2.5 12h2M19.5 12h2M5.3 5.3l1.4 1.4M17.3 17.3l1.4 1.4M5.3 18.7l1.4-1.4M17.3 6.7l1.4-1.4`,
  terminal: "M5 7l5 5-5 5M12.5 17.5h6.5",
  trash: "M4.5 7h15M9.5 7v-3h5v3M6.5 7l.8 13h9.4l.8-13M10.3 11v5M13.7 11v5",
  undo: "M9 5l-4.5 4.5 4.5 4.5M4.5 9.5h10a5 5 0 0 1 0 10h-3",
  user: `${circle(12, 8.5, 3.8)}M4.5 20q1.5-5 7.5-5t7.5 5`,
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
}
