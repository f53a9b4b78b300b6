import { Moon, Sun, SunMoon } from "lucide-react";
import { useState } from "react";
import { keep, recall } from "../api/storage";

const THEMES = {
  system: { icon: SunMoon, next: "dark" },
  dark: { icon: Moon, next: "light" },
  light: { icon: Sun, next: "system" },
} as const;

function storedTheme(): keyof typeof THEMES {
  const stored = recall("localStorage", "theme");
  return stored === "dark" || stored === "light" ? stored : "system";
}

export function applyTheme(theme = storedTheme()): void {
  document.documentElement.dataset.theme = theme;
}

export function ThemeButton() {
  const [theme, setTheme] = useState(storedTheme);
  const { icon: Icon, next } = THEMES[theme];
  const label = `Theme: ${theme}. Switch to ${next}`;
  const change = () => {
    keep("localStorage", "theme", next);
    applyTheme(next);
    setTheme(next);
  };
  return (
    <button type="button" className="icon" aria-label={label} title={label} onClick={change}>
      <Icon size={18} aria-hidden />
    </button>
  );
}
