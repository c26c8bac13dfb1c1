// Light or dark: the system's choice, until the user makes one.

const STORED = "shift-router.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

root.dataset.theme = localStorage.getItem(STORED) ?? "";

export const isDark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);

/** Switching back to the system's theme follows the system again. */
export function switchTheme() {
  const dark = !isDark();
  root.dataset.theme = dark === system.matches ? "" : dark ? "dark" : "light";
  localStorage.setItem(STORED, root.dataset.theme);
}
