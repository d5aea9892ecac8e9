import { retell } from "./dom.js";
import { forBrowser } from "./memory.js";
import en from "./words/en.js";
import zh from "./words/zh.js";

const WORDS = { en, zh };

/** The words of the current language. */
export let t;

export function switchLanguage() {
  forBrowser.set("language", t.code === "en" ? "zh" : "en");
  applyLanguage();
}

/** Looks up a name that came from the server, which may be anything, `constructor` included. */
export function wordFor(words, name) {
  return Object.hasOwn(words, name) ? words[name] : undefined;
}

function applyLanguage() {
  const wanted = [forBrowser.get("language"), ...navigator.languages.map((tag) => tag.slice(0, 2))];
  t = wanted.map((code) => wordFor(WORDS, code)).find(Boolean) ?? en;
  document.documentElement.lang = t.locale;
  retell();
}

applyLanguage();
