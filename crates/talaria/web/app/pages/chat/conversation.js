// One session: follows its feed, and sends what the owner says and decides.
import { ApiError, api, route, stream } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { formDialog } from "../../lib/forms.js";
import { current, go, href } from "../../lib/router.js";
import { markdown } from "../../lib/text.js";
import { button, empty, iconButton, messageOf, notice, spinner, toast } from "../../lib/ui.js";
import { Composer } from "./composer.js";
import { Outbox } from "./outbox.js";
import { Questions } from "./questions.js";
import { Transcript } from "./transcript.js";
import { t } from "./zh.js";

/**
 * @typedef {object} State As src/dashboard/chat/feed.rs sends it.
 * @property {"idle" | "working" | "elsewhere" | "unfinished"} status
 * @property {{ title: string | null, preview: string, source: string } | null} session
 * @property {boolean} is_attended
 * @property {boolean} can_redo
 * @property {import("./questions.js").Pending[]} pending
 * @property {string | null} model
 * @property {string | null} thought
 * @property {Record<string, string> | null} outputs
 * @property {[string, number, number] | null} download
 */
/**
 * @typedef {object} Setting
 * @property {string} id
 * @property {boolean} isNew
 * @property {AbortSignal} signal
 * @property {{ choose: (id: string) => void, refresh: () => unknown }} sessions
 * @property {() => void} toggleList
 */

/**
 * @param {HTMLElement} pane
 * @param {Setting} setting
 */
export async function showConversation(pane, { id, isNew, signal, sessions, toggleList }) {
  const base = route`/chat/${id}`;
  /** @type {State | undefined} */
  let state;
  /** @type {number | undefined} */
  let seq;
  /** Whether a turn of this dashboard's was running when the connection was last made. */
  let wasWorking = false;

  /** @param {string} line */
  const command = async (line, quiet = false) => {
    const { session, notes } = await api.post(`${base}/commands`, { line, quiet });
    if (session !== id) go(href("chat", session, { new: 1 }));
    return /** @type {import("./items.js").Note[]} */ (notes);
  };
  /** @param {"undo" | "redo"} verb */
  const travel = async (verb) => {
    const preview = (await command(`/${verb}`, true)).at(-1);
    if (!preview?.tree) return toast(preview?.text ?? t("Wait for the turn to end, or stop it."), "warn");
    const [title, submit] = verb === "undo" ? [t("Undo the last turn?"), t("Undo")] : [t("Put it back?"), t("Redo")];
    // Its last paragraph says how to agree by typing.
    await formDialog(title, markdown(preview.tree.slice(0, -1)), () => command(`/${verb} yes`), { submit });
  };
  const carryOn = () => api.post(`${base}/carry-on`);

  const transcript = new Transcript(base, signal);
  const questions = new Questions(base, command);
  const composer = new Composer(base, isNew && !current().path.length ? "new" : id, {
    stop: () => api.post(`${base}/stop`),
    command: (line) => command(line).finally(transcript.toEnd),
    send: (text, files) => {
      if (!state?.session) history.replaceState(null, "", href("chat", id, { new: 1 }));
      outbox.add(text, files);
      transcript.toEnd();
    },
  });
  const outbox = new Outbox(base, transcript.unsent, (letter, error) => {
    composer.restore(letter);
    transcript.addNote({ id: letter.key, seq: seq ?? 0, level: "error", text: messageOf(error), tree: null });
  });

  const [title, about] = [h("h1", { class: "truncate" }, isNew && t("New chat")), h("p", { class: "muted small truncate" })];
  const [undo, redo] = [iconButton("undo", t("Undo"), () => travel("undo")), iconButton("redo", t("Redo"), () => travel("redo"))];
  const timeline = iconButton("timeline", t("Timeline"), href("timeline", id));
  const opener = iconButton("chat", t("Sessions"), toggleList);
  opener.classList.add("chat-opener");
  undo.hidden = redo.hidden = timeline.hidden = true;
  const [activity, welcome] = [h("div", { class: "chat-activity" }), h("div", { class: "chat-welcome" })];
  transcript.content.append(questions.element, activity, welcome);
  const head = h("header", { class: "chat-head" }, opener, h("div", { class: "grow" }, title, about), redo, undo, timeline);
  fill(pane, head, transcript.element, composer.element);
  composer.acceptDrops(pane);
  if (matchMedia("(pointer: fine)").matches) composer.focus();

  /** @param {State} next */
  const showState = (next) => {
    const [earlier, { session, status }] = [state, next];
    state = next;
    title.textContent = session ? session.title || session.preview || t("Untitled") : t("New chat");
    about.textContent = [session?.source, next.model].filter(Boolean).join(" · ");
    timeline.hidden = !session;
    undo.hidden = !session || status !== "idle";
    redo.hidden = undo.hidden || !next.can_redo;
    composer.setWorking(status === "working");
    transcript.setRunning(status === "working" || status === "elsewhere", next.outputs ?? {});
    if (questions.show(next.pending)) transcript.toEnd();
    if (activityKey(next) !== (earlier && activityKey(earlier))) fill(activity, activityOf(next, carryOn));
    fill(welcome, !session && (isNew ? greeting() : notice("warn", t("There is no such session. A message here begins a new one."))));
    // The server was restarted under a turn that this page was watching.
    if (wasWorking && status === "unfinished") carryOn().catch((error) => toast(messageOf(error), "bad"));
    wasWorking &&= status === "elsewhere";
    if (session && current().query.has("new")) history.replaceState(null, "", href("chat", id));
    if (session && (session.title !== earlier?.session?.title || status !== earlier?.status)) {
      sessions.choose(id);
      sessions.refresh();
    }
  };
  const address = () => {
    wasWorking ||= state?.status === "working";
    return seq === undefined ? `${base}/feed` : `${base}/feed?after=${seq}`;
  };
  await stream(signal, address, (news) => {
    if (news.error) throw new ApiError(500, news.error);
    if (news.items) {
      transcript.addItems(news.items, news.reset);
      outbox.settle(news.items, !!news.reset);
      seq = news.seq;
    }
    news.notes?.forEach(transcript.addNote);
    if (news.draft) transcript.setDraft(news.draft);
    if (news.state) showState(news.state);
  });
}

function greeting() {
  return empty("spark", t("What can I do for you?"), t("Ask anything, attach a file, or type `/` for commands."));
}

/** @param {State} state */
function activityKey({ status, pending, thought, download }) {
  return JSON.stringify([status, pending.length, thought, download]);
}

/**
 * @param {State} state
 * @param {() => unknown} carryOn
 */
function activityOf({ status, pending, thought, download, is_attended }, carryOn) {
  if (status === "idle" || pending.some(({ kind }) => kind === "question" || kind === "approval")) return null;
  if (status === "unfinished") {
    return notice("warn", t("This turn was cut short."), is_attended && button(t("Carry on"), carryOn, { small: true }));
  }
  const words = download
    ? t("Downloading {name}: {done} of {total}", { name: download[0], done: bytes(download[1]), total: bytes(download[2]) })
    : thought || t(status === "working" ? "Working…" : "Another process is working on this. You are following along.");
  return h("div", { class: "row nowrap muted small" }, spinner(), h("span", { class: "grow" }, words));
}
