// English is the key of every string, so a string without its Chinese fails the type check.

const chosen = localStorage.getItem("talaria.language") ?? navigator.language;

/** @type {"en" | "zh"} */
export const language = chosen.startsWith("zh") ? "zh" : "en";
/** For dates and numbers: the browser's own variant of the language, if it has one. */
export const locale = navigator.languages.find((tag) => /^(en|zh)(-\w+)*$/.exec(tag)?.[1] === language) ?? language;

/** @param {"en" | "zh"} next */
export function setLanguage(next) {
  localStorage.setItem("talaria.language", next);
  location.reload();
}

/**
 * `{name}` stands for a value. In `one|many`, the value `count` chooses.
 * @template {Record<string, string>} Strings
 * @param {Strings} chinese
 * @returns {(text: keyof Strings & string, values?: Record<string, string | number>) => string}
 */
export function translator(chinese) {
  return (text, values = {}) => {
    const forms = (language === "zh" ? (chinese[text] ?? text) : text).split("|");
    const form = (values.count === 1 ? forms[0] : forms.at(-1)) ?? text;
    return form.replace(/\{(\w+)\}/g, (whole, name) => {
      const value = values[name] ?? whole;
      return typeof value === "number" ? value.toLocaleString(locale) : value;
    });
  };
}
