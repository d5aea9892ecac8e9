import { el, fill } from "../dom.js";
import { icon } from "../icons.js";
import { switchLanguage, t } from "../language.js";
import { forBrowser } from "../memory.js";

const THEMES = ["system", "light", "dark"];

const chosenTheme = () => THEMES.find((theme) => theme === forBrowser.get("theme")) ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = chosenTheme();
}

export function preferences() {
  const theme = el("button.quiet", { onclick: nextTheme });
  const showTheme = () => fill(theme, icon(chosenTheme()), () => t.themes[chosenTheme()]);

  function nextTheme() {
    forBrowser.set("theme", THEMES[(THEMES.indexOf(chosenTheme()) + 1) % THEMES.length]);
    applyTheme();
    showTheme();
  }

  showTheme();
  const other = { lang: () => t.other.locale, onclick: switchLanguage };
  return el(
    "div.preferences",
    {},
    theme,
    el("button.quiet", other, () => t.other.name),
  );
}
