import { takeToken } from "./address.js";
import { explain, get } from "./api.js";
import { App } from "./app.js";
import { fill } from "./dom.js";
import { applyTheme } from "./views/preferences.js";
import { brokenScreen, lockScreen } from "./views/screens.js";

applyTheme();
takeToken();
// A new link pasted into this tab changes only the fragment, which loads nothing by itself.
addEventListener("hashchange", () => takeToken() && location.reload());
addEventListener("locked", () => fill(document.body, lockScreen()), { once: true });

try {
  new App(await get("api/info")).start();
} catch (error) {
  if (error.status !== 401)
    fill(
      document.body,
      brokenScreen(() => explain(error)),
    );
}
