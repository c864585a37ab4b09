// Draws the state that the app sends, and sends back what is chosen. See src/app.rs.
export {};

const EN = {
  title: "Choose a Talaria",
  lead: "Open the agent on this computer, or one that runs elsewhere.",
  local: "This computer",
  localHint: "Runs for as long as this window is open",
  wslHint: "Runs in WSL for as long as this window is open",
  encrypted: "Paired",
  plain: "Paired. Not encrypted: use it only on a network that you trust",
  open: "Open",
  forget: "Forget",
  connecting: "Connecting…",
  cancel: "Cancel",
  pairTitle: "Pair with another computer",
  pairHint: "Get a code from its Devices page, or with",
  address: "Address",
  code: "Code",
  pair: "Pair",
  faults: {
    malformed: ["The address cannot be read", "Write it like 192.168.1.20:9119 or https://talaria.example.com."],
    unreachable: [
      "The address cannot be reached",
      "Check the address and the port, and that “talaria dashboard” runs there with a --host that this computer can reach.",
    ],
    stranger: [
      "The address is not a Talaria dashboard",
      "Something else answers there. Use the address that “talaria dashboard” prints, not that of the HTTP API.",
    ],
    code: ["The code is wrong", "A code works once, for ten minutes, and five wrong tries end it. Check it, or get a new one."],
    key: ["The key is no longer accepted", "This device was revoked, or another Talaria now has that address. Pair again."],
    oldApp: ["This app’s version is too old", "Update talaria-desktop to the version of that Talaria."],
    oldCore: ["That Talaria’s version is too old", "Update talaria there to the version of this app."],
    refused: ["That Talaria refused", "It gave this reason:"],
    notInstalled: ["Talaria is not installed here", "Put “talaria” on the PATH. On Windows, install it in WSL2’s default distribution."],
    stopped: ["Talaria stopped on this computer", "Open it again, or run “talaria doctor” to find the cause."],
    storage: ["The pairings cannot be read or saved", "Mend this file or folder, or delete it and pair again."],
  },
};

/** @type {typeof EN} */
const ZH = {
  title: "选择 Talaria",
  lead: "打开这台电脑上的智能体，或连接在别处运行的智能体。",
  local: "这台电脑",
  localHint: "窗口打开期间保持运行",
  wslHint: "窗口打开期间在 WSL 中保持运行",
  encrypted: "已配对",
  plain: "已配对。连接未加密，请仅在可信网络中使用",
  open: "打开",
  forget: "移除",
  connecting: "正在连接…",
  cancel: "取消",
  pairTitle: "与另一台电脑配对",
  pairHint: "在对方的“设备”页面获取配对码，或运行",
  address: "地址",
  code: "配对码",
  pair: "配对",
  faults: {
    malformed: ["地址格式有误", "请写成 192.168.1.20:9119 或 https://talaria.example.com 的形式。"],
    unreachable: ["无法连接该地址", "请检查地址和端口，并确认对方已运行“talaria dashboard”，且其 --host 可从这台电脑访问。"],
    stranger: ["该地址不是 Talaria 控制台", "那里运行的是其他服务。请使用“talaria dashboard”显示的地址，而不是 HTTP API 的地址。"],
    code: ["配对码不正确", "配对码只能使用一次，十分钟内有效，输错五次即作废。请检查或重新获取。"],
    key: ["密钥已失效", "此设备已被撤销，或该地址已属于另一个 Talaria。请重新配对。"],
    oldApp: ["本应用版本过旧", "请将 talaria-desktop 更新到与对方相同的版本。"],
    oldCore: ["对方的 Talaria 版本过旧", "请将对方的 talaria 更新到与本应用相同的版本。"],
    refused: ["对方拒绝了请求", "原因如下："],
    notInstalled: ["这台电脑未安装 Talaria", "请将“talaria”加入 PATH。在 Windows 上，请将其安装到 WSL2 的默认发行版中。"],
    stopped: ["这台电脑上的 Talaria 已停止", "请重新打开，或运行“talaria doctor”查找原因。"],
    storage: ["无法读取或保存配对信息", "请修复此文件或文件夹，或将其删除后重新配对。"],
  },
};

/**
 * @typedef {object} State
 * @property {boolean} chinese
 * @property {boolean} wsl
 * @property {boolean} busy
 * @property {string[]} paired
 * @property {{fault: keyof typeof EN.faults, detail: string} | null} failure
 */

const { ipc } = /** @type {{ipc: {postMessage(text: string): void}}} */ (/** @type {unknown} */ (window));
const part = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const wish = (/** @type {string} */ name, more = {}) => ipc.postMessage(JSON.stringify({ wish: name, ...more }));

/**
 * @param {string} tag
 * @param {...(Node | string)} children
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * @param {string} name
 * @param {string} hint
 * @param {[string, () => void][]} actions
 */
function row(name, hint, actions) {
  const buttons = actions.map(([label, onclick]) =>
    Object.assign(element("button", label), { onclick, ariaLabel: `${label} ${name}` }),
  );
  return element("li", element("div", element("strong", name), element("small", hint)), ...buttons);
}

/** @param {State} state */
function draw({ chinese, wsl, busy, paired, failure }) {
  const words = chinese ? ZH : EN;
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  for (const node of document.querySelectorAll("[data-say]")) {
    node.textContent = String(words[/** @type {keyof typeof EN} */ (node.getAttribute("data-say"))]);
  }
  part("places").replaceChildren(
    row(words.local, wsl ? words.wslHint : words.localHint, [[words.open, () => wish("open", { place: "local" })]]),
    ...paired.map((address) => {
      const { host, hostname, protocol } = new URL(address);
      const isPrivate = protocol === "https:" || ["localhost", "127.0.0.1", "[::1]"].includes(hostname);
      return row(host, isPrivate ? words.encrypted : words.plain, [
        [words.forget, () => wish("forget", { address })],
        [words.open, () => wish("open", { place: { remote: address } })],
      ]);
    }),
  );
  const [headline = words.title, cure = ""] = failure ? words.faults[failure.fault] : [];
  const detail = failure?.detail ? [element("pre", failure.detail)] : [];
  part("failure").replaceChildren(...(failure ? [element("strong", headline), element("p", cure), ...detail] : []));
  part("busy").hidden = !busy;
  part("choices").disabled = busy;
  document.querySelector("main")?.removeAttribute("hidden");

  if (failure?.fault === "key") part("address").value = failure.detail;
  const field = failure?.fault === "code" || failure?.fault === "key" ? part("code") : part("address");
  if (busy) part("cancel").focus();
  else if (part("address").value) {
    field.focus();
    field.select();
  } else part("places").querySelector("button")?.focus();
  document.title = busy ? words.connecting : headline;
}

part("cancel").onclick = () => wish("cancel");
part("pair").onsubmit = (event) => {
  event.preventDefault();
  wish("pair", { address: part("address").value, code: part("code").value });
};
addEventListener("state", (event) => draw(/** @type {CustomEvent<State>} */ (event).detail));
wish("ready");
