// @ts-check
// Light or dark. The choice is kept for every page that the browser lets share it.

const THEME_KEY = "onnxkit-theme";

/** A sandboxed frame, as in a notebook, has no storage and throws when asked for it. */
function themeStore() {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

function restoreTheme() {
  document.documentElement.className = themeStore()?.getItem(THEME_KEY) ?? "";
}

function switchTheme() {
  const chosen = document.documentElement.className;
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.className = isDark ? "light" : "dark";
  themeStore()?.setItem(THEME_KEY, document.documentElement.className);
}
