import { translator } from "../lib/i18n.js";

export const t = translator({
  Switch: "切换",
  Profiles: "配置档",
  "`talaria profile create NAME` makes another.": "运行 `talaria profile create NAME` 可新建一个。",
  "Other Talarias": "其他 Talaria",
  "Choose or pair another": "选择或配对其他 Talaria",
  "Add a Talaria": "添加 Talaria",
  "Remove {name}": "移除 {name}",
  Address: "地址",
  "It asks for its own login, once. `talaria devices pair` there gives a code.":
    "首次打开需要单独登录。在那台机器上运行 `talaria devices pair` 可获取配对码。",
  "Name (optional)": "名称（可选）",
});
