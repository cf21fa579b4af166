// Light or dark: as the system is, until the visitor chooses.

import { kept } from "./lib/kept.js";

export function applyTheme() {
  document.documentElement.dataset.theme = kept.get("theme") ?? "";
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (kept.get("theme") ?? system) === "dark" ? "light" : "dark";
  kept.set("theme", next === system ? null : next);
  applyTheme();
}
