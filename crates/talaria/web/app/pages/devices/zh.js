import { translator } from "../../lib/i18n.js";

export const t = translator({
  Devices: "设备",
  "Each of these has all of your rights, in every profile.": "这些设备在所有配置档中都拥有你的全部权限。",
  "Pair a device": "配对设备",
  Name: "名称",
  Kind: "类型",
  Paired: "配对时间",
  "Last seen": "最近使用",
  "This one": "当前设备",
  "Desktop app": "桌面应用",
  Browser: "浏览器",
  Revoke: "撤销",
  "Revoke {name}?": "撤销 {name}？",
  "You are using it now, and will be logged out.": "这是你正在使用的设备，撤销后将退出登录。",
  "It is logged out at once, and needs a new code to come back.": "它会立即退出登录，需要新的配对码才能再次使用。",
  "Type this into the desktop app, or into the login page on a phone. It works once, within ten minutes.":
    "在桌面应用或手机的登录页面中输入此配对码。只能使用一次，十分钟内有效。",
  Code: "配对码",
  "The address is `{address}`.": "地址是 `{address}`。",
  "Another device needs this machine’s network address instead, and `talaria dashboard --host 0.0.0.0`.":
    "其他设备需改用本机的网络地址，并且要以 `talaria dashboard --host 0.0.0.0` 启动。",
  "{name} is paired.": "{name} 已配对。",
  "The code has expired. Close this, and ask for another.": "配对码已过期。请关闭后重新获取。",
});
